#include "tools/bench/report.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace kernsmith::bench {
namespace {

struct Ratio {
  std::string heading;
  std::string contestant;
  std::vector<std::string> rivals;
};

const Ratio against_peers{"cpu against the faster peer", "cpu", {"pocl", "intel"}};
const Ratio ratios[] = {
    against_peers,
    {"cpu against PoCL", "cpu", {"pocl"}},
    {"checked against unchecked", "cpu", {"unchecked"}},
    {"generated against twin, on PoCL", "generated", {"pocl"}},
};

double geometric_mean(const std::vector<Row>& rows, const Ratio& ratio) {
  double sum = 0;
  for (const Row& row : rows) sum += std::log(*row.lead(ratio.contestant, ratio.rivals));
  return std::exp(sum / static_cast<double>(rows.size()));
}

bool is_known(const GroupResults& group, const Ratio& ratio) {
  return group.rows.front().lead(ratio.contestant, ratio.rivals).has_value();
}

}  // namespace

std::optional<double> Row::lead(const std::string& contestant, const std::vector<std::string>& rivals) const {
  std::optional<double> least;
  for (const std::string& rival : rivals) {
    if (!times.contains(rival) || !times.contains(contestant)) continue;
    const double ratio = times.at(rival) / times.at(contestant);
    least = std::min(ratio, least.value_or(ratio));
  }
  return least;
}

std::string markdown_table(const GroupResults& group, const std::vector<std::string>& contestants) {
  std::string heading = fmt::format("| {:<14} |", group.name);
  std::string rule = "|----------------|";
  std::string means = "| geometric mean |";
  std::vector<std::string> lines;
  lines.reserve(group.rows.size());
  for (const Row& row : group.rows) lines.push_back(fmt::format("| {:<14} |", row.kernel));

  const auto add_column = [&](const std::string& title, const auto& cell_of, const std::string& mean) {
    const std::size_t width = std::max<std::size_t>(title.size(), 7);
    heading += fmt::format(" {:>{}} |", title, width);
    rule += std::string(width + 1, '-') + ":|";
    means += fmt::format(" {:>{}} |", mean, width);
    for (std::size_t i = 0; i < lines.size(); ++i) lines[i] += fmt::format(" {:>{}} |", cell_of(group.rows[i]), width);
  };
  for (const std::string& name : contestants) {
    add_column(name, [&](const Row& row) { return fmt::format("{:.3f}", row.times.at(name)); }, "");
  }
  for (const Ratio& ratio : ratios) {
    if (!is_known(group, ratio)) continue;
    const auto cell_of = [&](const Row& row) {
      return fmt::format("{:.2f}×", *row.lead(ratio.contestant, ratio.rivals));
    };
    add_column(ratio.heading, cell_of, fmt::format("{:.2f}×", geometric_mean(group.rows, ratio)));
  }

  std::string table = heading + '\n' + rule + '\n';
  for (const std::string& line : lines) table += line + '\n';
  return table + means + '\n';
}

std::optional<std::string> svg_chart(const std::vector<GroupResults>& groups) {
  if (groups.empty() || !is_known(groups.front(), against_peers)) return std::nullopt;
  constexpr int width = 640, row_height = 18, top = 56;
  constexpr double even = 190, per_doubling = 58;  // Where 1× lies, on a logarithmic axis.
  const auto x_of = [](double lead) { return even + per_doubling * std::log2(std::clamp(lead, 0.5, 128.0)); };

  std::string bars;
  int y = top;
  for (const GroupResults& group : groups) {
    bars += fmt::format("<text x='8' y='{}' font-weight='bold'>{}: {:.1f}× (geometric mean)</text>\n", y + 13,
                        group.name, geometric_mean(group.rows, against_peers));
    for (const Row& row : group.rows) {
      y += row_height;
      const double lead = *row.lead(against_peers.contestant, against_peers.rivals);
      bars += fmt::format(
          "<text x='24' y='{0}'>{1}</text><rect x='{2:.1f}' y='{3}' width='{4:.1f}' height='13' fill='{5}'/>"
          "<text x='{6:.1f}' y='{0}'>{7:.1f}×</text>\n",
          y + 13, row.kernel, std::min(even, x_of(lead)), y + 2, std::abs(x_of(lead) - even),
          lead < 1 ? "#c4552d" : "#2d6fc4", std::max(even, x_of(lead)) + 5, lead);
    }
    y += row_height * 3 / 2;
  }

  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' font-family='sans-serif' font-size='12'>\n"
      "<rect width='{0}' height='{1}' fill='white'/>\n"
      "<text x='8' y='20' font-size='14'>The cpu device, checks on, against the faster OpenCL runtime for the "
      "CPU</text>\n",
      width, y);
  for (int lead = 1; lead <= 128; lead *= 2) {
    svg += fmt::format("<path d='M{0} {1}V{2}' stroke='#ddd'/><text x='{0}' y='{3}' text-anchor='middle'>{4}×</text>\n",
                       x_of(lead), top - 6, y - 6, top - 10, lead);
  }
  return svg + bars + "</svg>\n";
}

}  // namespace kernsmith::bench
