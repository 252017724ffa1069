// Takes the place of every file that needs CUDA's headers, in a build that has none.

#include <kernsmith/device_error.hpp>
#include <kernsmith/nvidia.hpp>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/nvrtc.hpp"
#include "backends/cuda/ptx.hpp"

namespace kernsmith {
namespace {

constexpr const char* why =
    "kernsmith was built without the CUDA toolkit; install it, or run tools/dev, and build again";

}  // namespace

runtime::Backend cuda::backend() {
  return {"cuda", true, [] { return BackendInfo{.why_missing = why}; }, nullptr};
}

const cuda::NvrtcInfo& cuda::nvrtc_info() {
  static const NvrtcInfo info{why};
  return info;
}

cuda::NvrtcOutput cuda::compile_with_nvrtc(const std::string&, const std::string&, const std::vector<std::string>&) {
  throw DeviceError(why);
}

codegen::Generated cuda::cubin_code(const std::vector<Kernel>&, const CompileOptions&, const GenerateOptions&) {
  throw DeviceError(std::string("cannot make a cubin: ") + why);
}

std::vector<KernelStats> kernel_stats(const std::vector<Kernel>&, const CompileOptions&, const GenerateOptions&) {
  throw DeviceError(std::string("cannot make the cubin that these figures come from: ") + why);
}

}  // namespace kernsmith
