#pragma once

#include <cmath>
#include <cstdlib>
#include <random>
#include <vector>

#include <kernsmith/config.hpp>
#include <kernsmith/ops.hpp>

#include "support/catch.hpp"

namespace kernsmith::test {

/// The device under test, and the one whose bits it must give.
struct Devices {
  Device device;
  Device peer;
  Ops ops{device};
  Ops peer_ops{peer};
};

/// OPS_TEST_DEVICE names it.
const Devices& devices();
inline const Ops& ops() { return devices().ops; }

/// Enough for several pieces in every operation. Interpreters get no more than that.
std::int64_t large_count();

/// Numbers of any type, held exactly. NaNs are equal, and the two zeros differ.
struct Values {
  Type type;
  Shape shape;
  std::vector<long double> numbers;

  /// Each is rounded to the type. Integers are from `low` up to `high`.
  static Values random(Type type, Shape shape, double low = -1, double high = 1);
  static Values read(const Buffer& buffer);

  [[nodiscard]] Buffer on(const Device& device = devices().device) const;
};

/// Each element must be within `tolerance` times the larger of 1 and the expected magnitude.
void check_values(const Buffer& got, const Values& expected, double tolerance = 0);

/// Runs `work(ops, device)` on both devices, checks that the bits agree, and gives the result.
template <class Work>
Buffer on_both(const Work& work) {
  Buffer got = work(devices().ops, devices().device);
  check_values(got, Values::read(work(devices().peer_ops, devices().peer)));
  return got;
}

}  // namespace kernsmith::test
