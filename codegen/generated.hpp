#pragma once

#include <string>
#include <vector>

#include <kernsmith/generate.hpp>

#include "ir/typed/interface.hpp"

namespace kernsmith::codegen {

/// Source text or an object file, and how to launch each kernel in it.
struct Generated {
  std::string code;
  std::vector<ir::Interface> kernels;
};

/// To be compiled with `--fmad=false` unless every kernel is `fast`, though no result depends on that: the text itself
/// keeps a product and a sum apart.
Generated cuda_source(const std::vector<Kernel>& kernels, const GenerateOptions& options);

/// How OpenCL C gets division and square roots of f32 that round correctly.
enum class F32Rounding : std::uint8_t {
  ByOption,    ///< It is built with `-cl-fp32-correctly-rounded-divide-sqrt`.
  ThroughF64,  ///< For a device that lacks the option.
};

/// To be built with `-cl-std=CL1.2`.
Generated opencl_source(const std::vector<Kernel>& kernels, const GenerateOptions& options,
                        F32Rounding rounding = F32Rounding::ByOption);

}  // namespace kernsmith::codegen
