#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace kernsmith::cpu {

/// An object file, linked into this process until it is destroyed.
class LoadedCode {
 public:
  /// Other symbols than `externs` come from the C library. Throws DeviceError.
  LoadedCode(const std::string& object, const std::string& entry,
             const std::vector<std::pair<std::string, void*>>& externs);
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode();

  [[nodiscard]] void* entry() const { return entry_; }

 private:
  struct Library;
  std::unique_ptr<Library> library_;
  void* entry_ = nullptr;
};

}  // namespace kernsmith::cpu
