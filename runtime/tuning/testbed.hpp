#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device_state.hpp"
#include "runtime/programs/program.hpp"

namespace kernsmith::runtime {

/// Runs candidates on copies of the buffers that one call writes. The copies overlap, align and stride as the real ones
/// do, and start afresh for every run.
class Testbed {
 public:
  /// Waits for the work that fills the arguments, and runs `reference` for the results that others must give. Throws
  /// what that throws.
  Testbed(const Call& call, PlainProgram& reference, std::optional<double> declared_tolerance);

  /// Why the candidate will not do, if so. Throws only if the caller cancels or the device is lost.
  std::optional<std::string> check(PlainProgram& candidate);
  /// Milliseconds, the best of a few runs. It takes fewer if the candidate is far slower than `to_beat`.
  double time(PlainProgram& candidate, std::optional<double> to_beat);

 private:
  /// The bytes that a set of overlapping arguments spans.
  struct Region {
    Buffer real;
    Buffer copy;
    /// The reference only writes it, so it starts as a pattern that shows what a candidate leaves unwritten.
    bool is_poisoned = false;
    /// Each written argument, and the distance of its first element from the region's start.
    std::vector<std::pair<std::size_t, std::int64_t>> written;
    std::vector<std::byte> expected;
  };

  void add_region(const std::vector<std::size_t>& members);
  void reset(bool poison);
  double run(PlainProgram& program);
  void run_within(PlainProgram& program, double milliseconds);
  [[nodiscard]] std::vector<std::byte> contents(const Region& region) const;
  [[nodiscard]] std::optional<std::string> difference(const Region& region) const;
  [[nodiscard]] double tolerance_for(Type type) const;

  DeviceState& device_;
  const ir::CheckedKernel& kernel_;
  const std::optional<double> declared_tolerance_;
  const std::optional<Dim3> grid_;
  std::vector<Argument> arguments_;
  std::vector<Region> regions_;
  OpenStream stream_;
  double reference_milliseconds_ = 0;
};

/// In a handler: the first line of the error, which is thrown again if it ends the tuning as a whole.
std::string failure_of_candidate(const Error& error);

}  // namespace kernsmith::runtime
