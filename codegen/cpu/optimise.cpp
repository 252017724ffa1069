#include "codegen/cpu/optimise.hpp"

#include <unordered_map>
#include <vector>

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

namespace kernsmith::codegen::cpu {
namespace {

// The code is vectorised and unrolled already, so it needs little but variables in registers and repeated work shared.
// InstCombine is left out: it is slow, and would narrow masks to vectors of i1.
constexpr std::string_view first_passes = "function(sroa,early-cse,simplifycfg,adce)";
constexpr std::string_view further_passes =
    "function(early-cse<memssa>,sroa,loop-mssa(licm<allowspeculation>,loop-rotate),early-cse<memssa>,dse,adce,"
    "simplifycfg)";

// LLVM's register allocator, its scheduler and its pool of constants each take time that grows with the square of a
// function's length. Past this many instructions, all three are kept from it.
constexpr unsigned longest_optimised = 16'000;

void shorten_blocks(llvm::Function& function) {
  constexpr std::size_t longest = 300;
  std::vector<llvm::Instruction*> cuts;
  for (llvm::BasicBlock& block : function) {
    std::size_t count = 0;
    for (llvm::Instruction& each : block) {
      if (!llvm::isa<llvm::PHINode, llvm::AllocaInst>(each) && ++count % longest == 0) cuts.push_back(&each);
    }
  }
  for (llvm::Instruction* cut : llvm::reverse(cuts)) cut->getParent()->splitBasicBlock(cut);
}

void load_constants_from_globals(llvm::Function& function) {
  std::unordered_map<llvm::Constant*, llvm::GlobalVariable*> globals;
  for (llvm::Instruction& inst : llvm::instructions(function)) {
    const bool takes_any_operand =
        llvm::isa<llvm::BinaryOperator, llvm::CmpInst, llvm::SelectInst, llvm::FPMathOperator>(inst);
    if (!takes_any_operand || inst.isShift() || inst.isIntDivRem() || llvm::isa<llvm::PHINode>(inst)) continue;
    for (llvm::Use& operand : inst.operands()) {
      auto* constant = llvm::dyn_cast<llvm::Constant>(operand);
      llvm::Type* type = operand->getType();
      if (constant == nullptr || !(type->isVectorTy() || type->isFloatingPointTy()) || type->isIntOrIntVectorTy(1))
        continue;
      llvm::GlobalVariable*& global = globals[constant];
      if (global == nullptr)
        global =
            new llvm::GlobalVariable(*function.getParent(), type, true, llvm::GlobalValue::PrivateLinkage, constant);
      operand = llvm::IRBuilder<>(&inst).CreateLoad(type, global);
    }
  }
}

/// LLVM makes a masked store of a load, a blend and a store, which without AVX-512 can be ten times slower.
void keep_blends(llvm::Function& function) {
  for (llvm::Instruction& inst : llvm::instructions(function)) {
    auto* store = llvm::dyn_cast<llvm::StoreInst>(&inst);
    if (store != nullptr && store->getValueOperand()->getType()->isVectorTy() &&
        llvm::isa<llvm::SelectInst>(store->getValueOperand()))
      store->setVolatile(true);
  }
}

}  // namespace

void optimise(llvm::Module& module, llvm::TargetMachine& machine, const Features& features) {
  run_passes(module, machine, first_passes);
  bool has_long_function = false;
  for (llvm::Function& function : module) {
    if (function.getInstructionCount() <= longest_optimised) continue;
    has_long_function = true;
    load_constants_from_globals(function);
    shorten_blocks(function);
  }
  has_long_function ? machine.setOptLevel(llvm::CodeGenOptLevel::None) : run_passes(module, machine, further_passes);
  for (llvm::Function& function : module) {
    if (features.has_masked_moves && !features.has_mask_registers) keep_blends(function);
  }
}

}  // namespace kernsmith::codegen::cpu
