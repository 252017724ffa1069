#pragma once

#include <cudaTypedefs.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#include <string>

/// NVIDIA's libraries, each opened when it is first asked for and never closed. One that is missing is no error until
/// it is needed.
namespace kernsmith::cuda {

struct Library {
  std::string why_missing;  ///< The cause and the remedy; empty if every function was found.
  std::string file;         ///< With links resolved, so that it ends in the library's full version where it has one.

  explicit operator bool() const { return why_missing.empty(); }
};

struct DriverLibrary : Library {
#define KS_DRIVER(name, suffix, version) PFN_##name##_v##version name = nullptr;
#include "backends/cuda/symbols.def"
};

// NOLINTBEGIN(bugprone-macro-parentheses)
struct NvrtcLibrary : Library {
#define KS_NVRTC(name) decltype(&::name) name = nullptr;
#include "backends/cuda/symbols.def"
};

struct JitLinkLibrary : Library {
#define KS_JIT_LINK(name) decltype(&::name) name = nullptr;
#include "backends/cuda/symbols.def"
};
// NOLINTEND(bugprone-macro-parentheses)

const DriverLibrary& driver_library();
const NvrtcLibrary& nvrtc_library();
const JitLinkLibrary& jit_link_library();

/// Such as "13.0", from the 13000 of cuDriverGetVersion.
std::string version_text(int version);

}  // namespace kernsmith::cuda
