#pragma once

#include <string>
#include <vector>

#include "tools/bench/contestant.hpp"
#include "tools/bench/report.hpp"

namespace kernsmith::bench {

/// One kind of measurement besides the kernels' times.
struct Measurement {
  std::string name;
  Figure (*take)(const Group& suite, const Contestants& contestants);
};

std::vector<Measurement> measurements();

Figure math_speed(const Group& suite, const Contestants& contestants);

/// What must be measured in a process of its own, which this program starts with `--probe WHAT KERNEL AMOUNT`. Gives
/// the one number for that process to print.
double probe(const Group& suite, const std::vector<std::string>& words);

std::string read_text(const std::filesystem::path& path);

}  // namespace kernsmith::bench
