#include "backends/cuda/libraries.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "backends/cuda/loader.hpp"

namespace kernsmith::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int toolkit_major = CUDA_VERSION / 1000;

}  // namespace

Loader::Loader(Library& library, const std::vector<fs::path>& candidates, std::string remedy)
    : library_(library), remedy_(std::move(remedy)) {
  for (const fs::path& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) break;
    if (library.why_missing.empty()) library.why_missing = fmt::format("{}; {}", dlerror(), remedy_);
  }
  link_map* map = nullptr;
  if (handle_ == nullptr || dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return;
  std::error_code ignored;
  library.file = fs::canonical(map->l_name, ignored).string();
  library.why_missing.clear();
}

void* Loader::find(const char* symbol) const {
  if (!library_) return nullptr;
  void* function = dlsym(handle_, symbol);
  if (function == nullptr) library_.why_missing = fmt::format("{} lacks {}; {}", library_.file, symbol, remedy_);
  return function;
}

std::vector<fs::path> toolkit_files(std::string_view stem) {
  const std::string name = fmt::format("{}.so.{}", stem, toolkit_major);
  std::vector<fs::path> files;
  const auto add = [&](const char* root) {
    if (root == nullptr || *root == '\0') return;
    for (const char* folder : {"lib64", "lib"}) files.push_back(fs::path(root) / folder / name);
  };
  add(std::getenv("KERNSMITH_CUDA_ROOT"));
  if (!files.empty()) return files;
  files.emplace_back(name);
  add(std::getenv("CUDA_HOME"));
  add(std::getenv("CUDA_PATH"));
  add(KERNSMITH_BUILD_TOOLKIT);
  add("/usr/local/cuda");
  return files;
}

std::string toolkit_remedy() {
  return fmt::format("install the CUDA {} toolkit, or set KERNSMITH_CUDA_ROOT to its folder", toolkit_major);
}

const DriverLibrary& driver_library() {
  // Never destroyed, since a static Device may be released after it would be.
  static const auto& library = *[] {
    auto* found = new DriverLibrary;
    const Loader loader(*found, {"libcuda.so.1"}, "install NVIDIA's driver, of CUDA 11 or later");
#define KS_DRIVER(name, suffix, version) loader.bind(found->name, #name suffix);
#include "backends/cuda/symbols.def"
    return found;
  }();
  return library;
}

const NvrtcLibrary& nvrtc_library() {
  static const NvrtcLibrary library = [] {
    NvrtcLibrary found;
    const Loader loader(found, toolkit_files("libnvrtc"), toolkit_remedy());
#define KS_NVRTC(name) loader.bind(found.name, #name);
#include "backends/cuda/symbols.def"
    int major = 0;
    int minor = 0;
    if (found && found.nvrtcVersion(&major, &minor) == NVRTC_SUCCESS) {
      // NVRTC opens this by its bare name, which works from any folder only if it is open already.
      const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
      dlopen(fs::path(found.file).replace_filename(builtins).c_str(), RTLD_LAZY | RTLD_LOCAL);
    }
    return found;
  }();
  return library;
}

const JitLinkLibrary& jit_link_library() {
  static const JitLinkLibrary library = [] {
    JitLinkLibrary found;
    const Loader loader(found, toolkit_files("libnvJitLink"), toolkit_remedy());
    // Every release of a major version has the names of its first.
#define KS_JIT_LINK(name) loader.bind(found.name, fmt::format("__{}_{}_0", #name, toolkit_major).c_str());
#include "backends/cuda/symbols.def"
    return found;
  }();
  return library;
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

}  // namespace kernsmith::cuda
