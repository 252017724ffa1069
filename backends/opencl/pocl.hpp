#pragma once

#include "ir/typed/checked_kernel.hpp"

namespace kernsmith::opencl {

/// PoCL makes loops over the work-items of what LLVM has already optimised. Where barriers stand in anything but plain
/// loops, version 3.1 then gives wrong values, hangs, or compiles for minutes; it is as slow where there are very many.
/// With -cl-opt-disable it is right. This says whether a kernel is of that kind. An emulated warp operation counts as a
/// barrier.
bool confuses_pocl(const ir::CheckedKernel& kernel, bool has_checks);

}  // namespace kernsmith::opencl
