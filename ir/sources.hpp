#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <kernsmith/error.hpp>

namespace kernsmith::ir {

/// A place in one of a module's Sources. The column counts characters. Line 0 is no place.
struct Location {
  std::uint32_t file = 0;
  std::uint32_t line = 0;
  std::uint32_t column = 0;

  auto operator<=>(const Location&) const = default;
};

struct SourceFile {
  std::string name;
  std::string text;
  bool foreign = false;  ///< A front end's own file, whose places the text form must spell out.
};

/// The files that a module's places refer to.
struct Sources {
  std::vector<SourceFile> files;

  [[nodiscard]] SourceLocation resolve(Location where) const;
  [[nodiscard]] Diagnostic diagnose(Location where, std::string message,
                                    Diagnostic::Severity severity = Diagnostic::Severity::Error) const;
};

}  // namespace kernsmith::ir
