#pragma once

#include <cublasLt.h>

#include <cstdint>
#include <source_location>

#include <kernsmith/device_error.hpp>

namespace kernsmith {

/// A call of cuBLASLt failed. `what()` has the status's name, and the place of the call.
class CublasLtError : public DeviceError {
 public:
  explicit CublasLtError(cublasStatus_t status, std::source_location where = std::source_location::current());

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the same number, in its own type
  [[nodiscard]] cublasStatus_t status() const noexcept { return static_cast<cublasStatus_t>(DeviceError::status()); }
  [[nodiscard]] const char* file() const noexcept { return where().file_name(); }
  [[nodiscard]] const char* function() const noexcept { return where().function_name(); }
  [[nodiscard]] std::uint_least32_t line() const noexcept { return where().line(); }
};

}  // namespace kernsmith
