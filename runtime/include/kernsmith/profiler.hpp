#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace kernsmith {

namespace runtime {
class Recording;
}

/// The launches of one kernel on one device, timed by the device's own clock.
struct KernelProfile {
  std::string kernel;
  std::string device;
  std::int64_t launches = 0;
  double milliseconds = 0;
  double share = 0;  ///< Of the time of all kernels, from 0 to 1.
};

/// While it or a copy lives, it records the compiles, copies and launches of every device and thread. Work on a stream
/// appears once it has been waited for. Safe to share between threads.
class Profiler {
 public:
  Profiler();
  // With no moves, there is no empty state.
  Profiler(const Profiler&) = default;
  Profiler& operator=(const Profiler&) = default;
  ~Profiler() = default;

  /// The longest first.
  [[nodiscard]] std::vector<KernelProfile> kernels() const;
  /// Those as a table, with a closing newline.
  [[nodiscard]] std::string summary() const;
  /// The first million events as Chrome's trace JSON, which Perfetto opens.
  [[nodiscard]] std::string trace() const;

 private:
  std::shared_ptr<runtime::Recording> recording_;
};

}  // namespace kernsmith
