// Any bytes as a kernel file. They must verify or be refused with a CompileError, and what parses must print as text
// that parses back to the same module.

#include <cstdint>
#include <cstdlib>
#include <optional>

#include <kernsmith/module.hpp>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using kernsmith::CompileError;
  using kernsmith::Module;
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  // An import would read this machine's files.
  if (source.find("import") != std::string_view::npos) return -1;

  std::optional<Module> module;
  try {
    module = Module::parse(source);
  } catch (const CompileError&) {
    return 0;
  }
  if (Module::parse(module->to_string()) != *module) std::abort();
  try {
    (void)module->kernels();
    (void)module->tuning_space();
  } catch (const CompileError&) {
    return 0;
  }
  return 0;
}
