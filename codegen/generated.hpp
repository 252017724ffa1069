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

/// What one OpenCL driver needs, beyond the text that suits any.
struct OpenClQuirks {
  /// It lacks `-cl-fp32-correctly-rounded-divide-sqrt`, so those two are worked out in f64.
  bool rounds_through_f64 = false;
  /// See Target. The kernel's `reqd_work_group_size` then tells how to launch it.
  bool avoids_barriers = false;
};

/// To be built with `-cl-std=CL1.2`.
Generated opencl_source(const std::vector<Kernel>& kernels, const GenerateOptions& options, OpenClQuirks quirks = {});

}  // namespace kernsmith::codegen
