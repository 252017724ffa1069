#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <kernsmith/module.hpp>

namespace kernsmith::syntax {

/// Parses the source and the files that it imports. Throws CompileError with every fault of syntax.
Module parse(std::string_view source, std::string_view name);

/// A file's bytes, or as many as it takes to see that it passes the limit. Throws FileError.
std::string read_source(const std::filesystem::path& path);

}  // namespace kernsmith::syntax
