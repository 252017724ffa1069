#pragma once

#include "codegen/llvm/machine.hpp"

namespace kernsmith::codegen::cpu {

/// Runs LLVM's passes. For a very long kernel it lowers the machine's level of optimisation instead.
void optimise(llvm::Module& module, llvm::TargetMachine& machine);

}  // namespace kernsmith::codegen::cpu
