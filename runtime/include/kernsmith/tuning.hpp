#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <kernsmith/compiled_kernel.hpp>

namespace kernsmith {

/// How one candidate did.
struct Trial {
  std::string candidate;               ///< Its constants, such as "TILE=8 UNROLL=2", its kernel's name, or "default".
  std::optional<double> milliseconds;  ///< The best of several launches.
  std::string failure;                 ///< Why there is no time.
};

struct TuningReport {
  std::string kernel;
  std::string device;
  std::string shape_class;    ///< Such as "M<=1024 N<=512".
  std::vector<Trial> trials;  ///< The default first.
  std::size_t chosen = 0;     ///< One of those.

  /// One line, as the decision sinks get it.
  [[nodiscard]] std::string to_json() const;
};

using TuningProgress = std::function<void(const Trial& trial, std::size_t done, std::size_t total)>;

/// Tunes now, as the first launch would, even if there is a choice already or tuning is off, and stores the choice. The
/// buffers keep their contents. Throws ArgumentError if the kernel has no candidates, and what the default throws.
TuningReport tune(const CompiledKernel& kernel, std::span<const Argument> arguments,
                  const std::optional<Dim3>& grid = {}, const TuningProgress& progress = {});

/// The choices in this process and in the disk cache, as JSON.
std::string export_choices();
/// Adds exported choices to both. `name` stands for the text in messages. Throws FileError, and then adds none.
void import_choices(std::string_view json, std::string_view name = "<text>");

}  // namespace kernsmith
