#include "runtime/host_libraries.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

#include <fmt/core.h>

#include <kernsmith/error.hpp>

#include "runtime/programs/digest.hpp"

namespace kernsmith::runtime {
namespace {

bool is_shared_library(const LinkInput& input) {
  Elf64_Ehdr header{};
  if (!input.contents.starts_with(ELFMAG) || input.contents.size() < sizeof header) return false;
  std::memcpy(&header, input.contents.data(), sizeof header);
  if (header.e_type != ET_DYN) return false;
  // The table of sections comes last. The loader would map a file without it, and crash on the missing pages.
  if (header.e_shoff > input.contents.size()) throw FileError(input.name + ": the library is cut short");
  return true;
}

/// Loads the bytes that were given, since the name need not be a file's, and the file may have changed.
void* load(const LinkInput& input) {
  const int file = ::memfd_create("kernsmith-link", MFD_CLOEXEC);
  const bool written =
      file >= 0 && ::write(file, input.contents.data(), input.contents.size()) == std::ssize(input.contents);
  // It stays open, because the loader would take a later file with the same number for this one.
  void* library = written ? ::dlopen(fmt::format("/proc/self/fd/{}", file).c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library != nullptr) return library;
  const std::string why = written ? ::dlerror() : std::strerror(errno);
  if (file >= 0) ::close(file);
  throw FileError(fmt::format("{}: the library does not load: {}", input.name, why));
}

/// dlsym alone would also find those of the libraries that this one needs, such as the C library's.
void* own_symbol(void* library, const std::string& name) {
  void* symbol = ::dlsym(library, name.c_str());
  link_map* asked = nullptr;
  void* owner = nullptr;
  Dl_info info{};
  const bool is_known = symbol != nullptr && ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&asked)) == 0 &&
                        ::dladdr1(symbol, &info, &owner, RTLD_DL_LINKMAP) != 0;
  return is_known && owner == asked ? symbol : nullptr;
}

}  // namespace

void* find_in_host_libraries(std::span<const LinkInput> inputs, const std::string& name) {
  static std::mutex mutex;
  static std::map<Digest, void*> loaded;
  const std::lock_guard lock(mutex);
  for (const LinkInput& input : inputs) {
    if (!is_shared_library(input)) continue;
    void*& library = loaded[Digest::of({input.contents})];
    if (library == nullptr) library = load(input);
    if (void* function = own_symbol(library, name)) return function;
  }
  return nullptr;
}

}  // namespace kernsmith::runtime
