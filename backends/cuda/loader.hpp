#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/libraries.hpp"

namespace kernsmith::cuda {

/// Fills in a Library from the first of the files that opens.
class Loader {
 public:
  Loader(Library& library, const std::vector<std::filesystem::path>& candidates, std::string remedy);

  template <class Function>
  void bind(Function& function, const char* symbol) const {
    function = reinterpret_cast<Function>(find(symbol));
  }

 private:
  [[nodiscard]] void* find(const char* symbol) const;

  Library& library_;
  std::string remedy_;
  void* handle_ = nullptr;
};

/// Where a library of the toolkit, such as "libnvrtc", may be. KERNSMITH_CUDA_ROOT, if it is set, is the only place.
/// Otherwise the system's own search comes first.
std::vector<std::filesystem::path> toolkit_files(std::string_view stem);
std::string toolkit_remedy();

}  // namespace kernsmith::cuda
