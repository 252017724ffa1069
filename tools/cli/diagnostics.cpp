#include "tools/cli/diagnostics.hpp"

#include "tools/cli/json.hpp"

namespace kernsmith::cli {

std::vector<Diagnostic> diagnostics_of(const std::exception& error) {
  if (const auto* placed = dynamic_cast<const SourceError*>(&error)) return placed->diagnostics();
  return {{.message = error.what()}};
}

std::string error_text(const std::exception& error) {
  const bool has_own_form = dynamic_cast<const SourceError*>(&error) != nullptr;
  return (has_own_form ? "" : "kernsmith: error: ") + std::string(error.what());
}

std::string diagnostics_json(const std::vector<Diagnostic>& diagnostics) {
  constexpr const char* severities[] = {"error", "note", "remark"};
  Json list = Json::array();
  for (const Diagnostic& diagnostic : diagnostics) {
    list.push_back({{"severity", severities[static_cast<int>(diagnostic.severity)]},
                    {"message", diagnostic.message},
                    {"file", diagnostic.location.file},
                    {"line", diagnostic.location.line},
                    {"column", diagnostic.location.column},
                    {"source_line", diagnostic.source_line}});
  }
  return json_text(list);
}

}  // namespace kernsmith::cli
