#pragma once

#include "codegen/cpu/features.hpp"
#include "codegen/llvm/machine.hpp"

namespace kernsmith::codegen::cpu {

/// Runs LLVM's passes. For a very long kernel it lowers the machine's level of optimisation instead.
void optimise(llvm::Module& module, llvm::TargetMachine& machine, const Features& features);

}  // namespace kernsmith::codegen::cpu
