#pragma once

#include <exception>
#include <string>
#include <vector>

#include <kernsmith/error.hpp>

namespace kernsmith::cli {

/// An error's own diagnostics, or else one that has its message and no place.
std::vector<Diagnostic> diagnostics_of(const std::exception& error);

/// What a user is shown. No closing newline.
std::string error_text(const std::exception& error);

/// An array of objects on one line, as docs/cli.md describes it.
std::string diagnostics_json(const std::vector<Diagnostic>& diagnostics);

}  // namespace kernsmith::cli
