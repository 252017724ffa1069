#include "ir/sources.hpp"

namespace kernsmith::ir {

SourceFile::SourceFile(std::string name, std::string text, bool foreign)
    : name_(std::move(name)), text_(std::move(text)), foreign_(foreign) {
  line_starts_.push_back(text_.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  for (std::size_t at = 0; at < text_.size(); ++at) {
    if (text_[at] == '\n' || (text_[at] == '\r' && text_[at + 1] != '\n')) line_starts_.push_back(at + 1);
  }
}

std::string_view SourceFile::line(std::uint32_t number) const {
  if (number == 0 || number > line_starts_.size()) return {};
  const std::size_t start = line_starts_[number - 1];
  const std::size_t end = number < line_starts_.size() ? line_starts_[number] : text_.size();
  std::string_view line = std::string_view(text_).substr(start, end - start);
  while (line.ends_with('\n') || line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

SourceLocation Sources::resolve(Location where) const {
  if (where.line == 0 || where.file >= files.size()) return {};
  return {files[where.file].name(), where.line, where.column};
}

Diagnostic Sources::diagnose(Location where, std::string message, Diagnostic::Severity severity) const {
  Diagnostic diagnostic{severity, std::move(message), resolve(where), {}};
  if (diagnostic.location.line != 0) diagnostic.source_line = files[where.file].line(where.line);
  return diagnostic;
}

}  // namespace kernsmith::ir
