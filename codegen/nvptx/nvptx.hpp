#pragma once

#include <string>
#include <vector>

#include "codegen/generated.hpp"

namespace kernsmith::codegen {

/// PTX from LLVM's own back end, in the oldest version of PTX that has the architecture. It needs no libdevice.
Generated nvptx_code(const std::vector<Kernel>& kernels, const GenerateOptions& options, int architecture);

/// Those that this LLVM knows, as 90 for sm_90, oldest first.
std::vector<int> nvptx_architectures();

/// Such as "LLVM 22.1.0".
std::string nvptx_compiler();

}  // namespace kernsmith::codegen
