#pragma once

#include <array>
#include <iosfwd>

namespace kernsmith {

/// The derived builtins that a kernel's code must declare: those it uses, and those they are computed from.
struct VariableSettings {
  std::array<bool, 3> absolute_idx{};  ///< `global_idx.x`, `.y` and `.z`
  bool idx_global = false;             ///< `global_idx.linear`
  bool thread_idx_global = false;      ///< `thread_idx.linear`
  bool block_idx_global = false;       ///< `block_idx.linear`
  bool block_dim_global = false;       ///< `block_dim.total`
  bool grid_dim_global = false;        ///< `grid_dim.total`
  bool lane_idx = false;
  bool warp_idx = false;

  bool operator==(const VariableSettings&) const = default;
};

/// Prints the flags that are set, as `VariableSettings{absolute_idx.x, lane_idx}`.
std::ostream& operator<<(std::ostream& out, const VariableSettings& settings);

}  // namespace kernsmith
