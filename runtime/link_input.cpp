#include <kernsmith/compiled_kernel.hpp>

#include "runtime/files.hpp"

namespace kernsmith {

LinkInput LinkInput::load(const std::filesystem::path& path) {
  constexpr std::size_t most_bytes = std::size_t{1} << 30;
  return {path.string(), runtime::read_file(path, most_bytes)};
}

}  // namespace kernsmith
