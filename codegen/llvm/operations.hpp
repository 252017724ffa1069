#pragma once

#include <span>

#include <llvm/IR/IRBuilder.h>

#include "ir/typed/function.hpp"

/// What the CPU's code and NVPTX's have in common: the operations of lowered IR, as LLVM's.
namespace kernsmith::codegen {

/// f16 and bf16 are their bits, and bool is i1.
llvm::Type* llvm_type(llvm::LLVMContext& context, Type type);
llvm::Constant* llvm_constant(llvm::LLVMContext& context, Scalar value);

/// The operands are all scalars, or all vectors of one length.
llvm::Value* emit_arithmetic(llvm::IRBuilderBase& builder, const ir::Function& function, const ir::Inst& inst,
                             std::span<llvm::Value* const> args);

/// An atomic from AtomicAdd to AtomicCas, on one element. Gives the old value.
llvm::Value* emit_atomic(llvm::IRBuilderBase& builder, const ir::Inst& inst, llvm::Value* address,
                         std::span<llvm::Value* const> values, llvm::SyncScope::ID scope = llvm::SyncScope::System);

}  // namespace kernsmith::codegen
