#include "codegen/llvm/machine.hpp"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>

#include <kernsmith/error.hpp>

namespace kernsmith::codegen {
namespace {

/// LLVM 21 takes a Triple where earlier versions take its text.
const auto& as_argument(const llvm::Triple& triple) {
#if LLVM_VERSION_MAJOR >= 21
  return triple;
#else
  return triple.str();
#endif
}

}  // namespace

std::unique_ptr<llvm::TargetMachine> make_machine(const std::string& triple, const std::string& processor,
                                                  const std::string& features, llvm::CodeGenOptLevel level) {
  const llvm::Triple parsed(triple);
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(as_argument(parsed), error);
  if (target == nullptr) throw InternalError(error);
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(as_argument(parsed), processor, features, {}, llvm::Reloc::PIC_, {}, level));
}

std::unique_ptr<llvm::Module> make_module(llvm::LLVMContext& context, const llvm::TargetMachine& machine) {
  auto module = std::make_unique<llvm::Module>("kernels", context);
  module->setTargetTriple(as_argument(machine.getTargetTriple()));
  module->setDataLayout(machine.createDataLayout());
  return module;
}

void run_passes(llvm::Module& module, llvm::TargetMachine& machine, std::string_view pipeline) {
  std::string faults;
  llvm::raw_string_ostream out(faults);
  if (llvm::verifyModule(module, &out)) throw InternalError("the generated LLVM IR is not valid: " + faults);

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = false;
  tuning.LoopInterleaving = false;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline)) {
    throw InternalError(llvm::toString(std::move(error)));
  }
  passes.run(module, modules);
}

std::string emit_file(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream out(bytes);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, out, nullptr, type)) throw InternalError("LLVM cannot write such a file");
  passes.run(module);
  return std::string(bytes);
}

}  // namespace kernsmith::codegen
