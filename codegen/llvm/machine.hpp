#pragma once

#include <memory>
#include <string>

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

/// From LLVM IR to a target's code. All of these throw InternalError.
namespace kernsmith::codegen {

/// For position-independent code. The caller has registered the target with LLVM.
std::unique_ptr<llvm::TargetMachine> make_machine(const std::string& triple, const std::string& processor,
                                                  const std::string& features, llvm::CodeGenOptLevel level);

std::unique_ptr<llvm::Module> make_module(llvm::LLVMContext& context, const llvm::TargetMachine& machine);

/// Verifies the module, and runs a pipeline written as for `opt -passes`. LLVM's own vectorisers stay off.
void run_passes(llvm::Module& module, llvm::TargetMachine& machine, std::string_view pipeline);

/// Assembly text, or the bytes of an object file.
std::string emit_file(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type);

}  // namespace kernsmith::codegen
