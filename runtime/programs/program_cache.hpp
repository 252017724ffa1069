#pragma once

#include <any>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include <kernsmith/compiled_kernel.hpp>

#include "runtime/programs/digest.hpp"

namespace kernsmith::runtime {

class PlainProgram;

/// A call of Device::compile. `source` is the address of the immutable object behind the Kernel or Module.
struct Request {
  const void* source;
  std::string_view kernel;
  const CompileOptions& options;
};

/// A device's programs in memory, by their contents, within `cache.memory_limit`. Any thread may call it.
class ProgramCache {
 public:
  /// The one program for that kernel and options, with its plain variant loaded.
  std::shared_ptr<PlainProgram> compile(DeviceState& device, const Kernel& kernel, const CompileOptions& options);

  // Asking again with the very same Kernel or Module skips even the hashing.
  std::shared_ptr<Program> recall(const Request& request);
  /// `holder` is the Kernel or Module, so that its address is not used again.
  void remember(const Request& request, std::any holder, const std::shared_ptr<Program>& program);

 private:
  struct Shortcut {
    const void* source = nullptr;
    std::string kernel;
    CompileOptions options;
    std::any holder;
    std::weak_ptr<Program> program;
  };

  Shortcut& shortcut_for(const Request& request);
  void evict();

  std::mutex mutex_;
  std::uint64_t clock_ = 0;
  std::map<Digest, std::shared_ptr<PlainProgram>> programs_;
  std::array<Shortcut, 251> shortcuts_;
};

/// All of the options that the code depends on.
Digest options_digest(const CompileOptions& options);

}  // namespace kernsmith::runtime
