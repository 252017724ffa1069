#include "backends/cuda/externs.hpp"

#include <algorithm>
#include <cctype>
#include <functional>
#include <optional>

#include <fmt/core.h>

namespace kernsmith::cuda {
namespace {

constexpr std::string_view undefined =
    "is not defined; link PTX, a cubin, a fatbin or a device library that defines it as extern \"C\" __device__, built "
    "with -rdc=true";
constexpr std::string_view mismatched = "is defined with other types";

/// PTX tells only the widths of a function's result and parameters, and passes nothing in fewer than 32 bits.
std::string widths_of(const ir::ExternUse& use) {
  const auto width = [](Type type) { return size_of(type) == 8 ? "64" : "32"; };
  std::string widths = std::string(use.result ? width(*use.result) : "") + "(";
  for (const Type type : use.parameters) widths += width(type);
  return widths;
}

/// The same, from `.func (.param .b32 result) name(.param .f64 x) {`.
std::optional<std::string> defined_widths(std::string_view ptx, const std::string& name) {
  for (std::size_t at = ptx.find(".func"); at != std::string_view::npos; at = ptx.find(".func", at + 1)) {
    const std::string_view head = ptx.substr(at, ptx.find_first_of("{;", at) - at);
    std::string widths;
    for (std::size_t start = 0, end = 0; start < head.size(); start = end + 1) {
      end = std::min(head.find_first_of(" \t\r\n(),", start), head.size());
      const std::string_view word = head.substr(start, end - start);
      if (word == name) widths += '(';
      if (word.size() > 2 && word[0] == '.' && std::isdigit(static_cast<unsigned char>(word[2])) != 0) {
        widths += word.ends_with("64") ? "64" : "32";
      }
    }
    if (widths.find('(') != std::string::npos) return widths;
  }
  return std::nullopt;
}

/// `problem` gives nothing for a function that is in order.
void report(std::span<const ir::Interface> kernels, const std::string& log,
            const std::function<std::string_view(const ir::ExternUse&)>& problem) {
  std::vector<Diagnostic> diagnostics;
  for (const ir::Interface& kernel : kernels) {
    for (const ir::ExternUse& use : kernel.externs) {
      const std::string_view found = problem(use);
      if (found.empty()) continue;
      diagnostics.push_back({.message = fmt::format("the external function '{}' {}", use.name, found),
                             .location = use.location,
                             .source_line = use.source_line});
    }
  }
  if (diagnostics.empty()) return;
  if (!log.empty()) diagnostics.push_back({Diagnostic::Severity::Note, "the linker says: " + log});
  throw CompileError(std::move(diagnostics));
}

}  // namespace

void check_externs(std::span<const ir::Interface> kernels, std::span<const LinkerInput> definitions) {
  report(kernels, {}, [&](const ir::ExternUse& use) {
    const auto differs = [&](const LinkerInput& input) {
      return input.driver_kind == CU_JIT_INPUT_PTX &&
             defined_widths(input.bytes, use.name).value_or(widths_of(use)) != widths_of(use);
    };
    return definitions.empty() ? undefined : std::ranges::any_of(definitions, differs) ? mismatched : "";
  });
}

void blame_externs(std::span<const ir::Interface> kernels, const std::string& log) {
  report(kernels, log, [&](const ir::ExternUse& use) {
    const auto says = [&](std::string_view what) {
      return log.find(fmt::format("{} '{}'", what, use.name)) != std::string::npos;
    };
    return says("Undefined reference to") ? undefined : says("Prototype doesn't match for") ? mismatched : "";
  });
}

}  // namespace kernsmith::cuda
