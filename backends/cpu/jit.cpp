#include "backends/cpu/jit.hpp"

#include <mutex>

#include <llvm/ExecutionEngine/Orc/LLJIT.h>

#include <kernsmith/device.hpp>

#include "codegen/cpu/host_code.hpp"
#include "runtime/host.hpp"

namespace kernsmith::cpu {
namespace {

namespace orc = llvm::orc;

/// One for all kernels. Linking is short beside compiling, so a single lock serves.
struct Linker {
  std::mutex mutex;
  std::unique_ptr<orc::LLJIT> jit;
  std::string reported;  // ORC tells the cause of a failed link apart from the failure
  std::uint64_t libraries = 0;
  std::uint32_t generation = runtime::fork_generation();

  void check(llvm::Error error) {
    if (error)
      throw DeviceError("cpu: cannot load the kernel's code: " + llvm::toString(std::move(error)) +
                        std::exchange(reported, {}));
  }
  template <class T>
  T take(llvm::Expected<T> result) {
    check(result.takeError());
    return std::forward<T>(*result);
  }
};

/// It is never destroyed, as kernels may be at exit. A child of `fork` makes another, as the lock may have been held.
Linker& current_linker() {
  static std::atomic<Linker*> current{new Linker};
  Linker* linker = current.load();
  if (linker->generation == runtime::fork_generation()) return *linker;
  auto fresh = std::make_unique<Linker>();
  return current.compare_exchange_strong(linker, fresh.get()) ? *fresh.release() : *linker;
}

}  // namespace

struct LoadedCode::Library {
  Linker& linker;
  orc::JITDylib& code;

  Library(Linker& linker, orc::JITDylib& code) : linker(linker), code(code) {}
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  ~Library() {
    if (linker.generation != runtime::fork_generation()) return;
    const std::lock_guard lock(linker.mutex);
    orc::ExecutionSession& session = linker.jit->getExecutionSession();
    llvm::consumeError(session.removeJITDylib(code));
    session.getSymbolStringPool()->clearDeadEntries();
  }
};

LoadedCode::LoadedCode(const std::string& object, const std::string& entry,
                       const std::vector<std::pair<std::string, void*>>& externs) {
  Linker& linker = current_linker();
  const std::lock_guard lock(linker.mutex);
  if (!linker.jit) {
    codegen::register_host_targets();
    linker.jit = linker.take(orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create());
    linker.jit->getExecutionSession().setErrorReporter(
        [&linker](llvm::Error error) { linker.reported += "; " + llvm::toString(std::move(error)); });
  }
  orc::LLJIT& jit = *linker.jit;
  library_ =
      std::make_unique<Library>(linker, linker.take(jit.createJITDylib("kernel" + std::to_string(++linker.libraries))));

  orc::SymbolMap symbols;
  for (const auto& [name, address] : externs) {
    symbols[jit.mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                          llvm::JITSymbolFlags::Exported | llvm::JITSymbolFlags::Callable};
  }
  if (!symbols.empty()) linker.check(library_->code.define(orc::absoluteSymbols(std::move(symbols))));
  linker.check(jit.addObjectFile(library_->code, llvm::MemoryBuffer::getMemBufferCopy(object)));
  entry_ = linker.take(jit.lookup(library_->code, entry)).toPtr<void*>();
}

LoadedCode::~LoadedCode() = default;

}  // namespace kernsmith::cpu
