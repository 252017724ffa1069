#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kernsmith::bench {

/// One kernel's best times in milliseconds, by contestant.
struct Row {
  std::string kernel;
  std::map<std::string, double> times;

  /// How many times as long as `contestant` the fastest of the `rivals` takes, if they ran.
  [[nodiscard]] std::optional<double> lead(const std::string& contestant, const std::vector<std::string>& rivals) const;
};

struct GroupResults {
  std::string name;
  std::vector<Row> rows;
};

/// A measurement that is not a kernel's time.
struct Figure {
  std::string what;
  std::string result;
};

std::string markdown_table(const GroupResults& group, const std::vector<std::string>& contestants);

/// A bar for each kernel: the speed of `cpu` against the faster peer. Nothing if either did not run.
std::optional<std::string> svg_chart(const std::vector<GroupResults>& groups);

}  // namespace kernsmith::bench
