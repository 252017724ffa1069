#pragma once

#include <kernsmith/generate.hpp>

#include "codegen/cpu/simd.hpp"
#include "codegen/lower.hpp"

namespace kernsmith::codegen::cpu {

/// Adds a HostEntry under the name Interface::entry, and sets Interface::scratch_bytes.
void emit_kernel(llvm::Module& module, const ir::CheckedKernel& kernel, Lowered& lowered, const Features& features,
                 const GenerateOptions& options);

}  // namespace kernsmith::codegen::cpu
