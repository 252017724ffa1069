#include <kernsmith/variable_settings.hpp>

#include <ostream>
#include <utility>

namespace kernsmith {

std::ostream& operator<<(std::ostream& out, const VariableSettings& settings) {
  const std::pair<bool, const char*> flags[] = {
      {settings.absolute_idx[0], "absolute_idx.x"},
      {settings.absolute_idx[1], "absolute_idx.y"},
      {settings.absolute_idx[2], "absolute_idx.z"},
      {settings.idx_global, "idx_global"},
      {settings.thread_idx_global, "thread_idx_global"},
      {settings.block_idx_global, "block_idx_global"},
      {settings.block_dim_global, "block_dim_global"},
      {settings.grid_dim_global, "grid_dim_global"},
      {settings.lane_idx, "lane_idx"},
      {settings.warp_idx, "warp_idx"},
  };
  out << "VariableSettings{";
  const char* separator = "";
  for (const auto& [is_set, name] : flags) {
    if (is_set) out << std::exchange(separator, ", ") << name;
  }
  return out << '}';
}

}  // namespace kernsmith
