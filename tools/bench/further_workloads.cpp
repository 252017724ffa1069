#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tools/bench/workload.hpp"

namespace kernsmith::bench {
namespace {

/// Rows of random lengths, whose columns lie within a band around the diagonal.
void fill_spmv(Problem& p) {
  const int rows = p.value("ROWS"), entries = p.value("NNZ");
  const auto starts = p.buffer<int>("starts"), columns = p.buffer<int>("columns");
  p.randomise("starts", 0, entries);
  std::ranges::sort(starts);
  starts.front() = 0;
  starts.back() = entries;
  for (int row = 0; row < rows; ++row) {
    for (int j = starts[row]; j < starts[row + 1]; ++j) columns[j] = static_cast<int>((row + p.random() % 4096) % rows);
  }
  p.randomise("values", -1, 1);
  p.randomise("x", -1, 1);
}

void solve_spmv(Problem& p) {
  const auto starts = p.buffer<int>("starts"), columns = p.buffer<int>("columns");
  const auto values = p.buffer("values"), x = p.buffer("x"), y = p.buffer("y");
  for (std::size_t row = 0; row < y.size(); ++row) {
    for (int j = starts[row]; j < starts[row + 1]; ++j) y[row] += values[j] * x[columns[j]];
  }
}

void fill_search(Problem& p) {
  p.randomise("table");
  p.randomise("keys");
  std::ranges::sort(p.buffer<int>("table"));
}

void solve_search(Problem& p) {
  const auto table = p.buffer<int>("table");
  std::ranges::transform(p.buffer<int>("keys"), p.buffer<int>("places").begin(), [&](int key) {
    return static_cast<int>(std::ranges::lower_bound(table, key) - table.begin());
  });
}

void fill_blackscholes(Problem& p) {
  p.randomise("price", 5, 30);
  p.randomise("strike", 1, 100);
  p.randomise("years", 0.25, 10);
}

void solve_blackscholes(Problem& p) {
  const auto price = p.buffer("price"), strike = p.buffer("strike"), years = p.buffer("years");
  const auto call = p.buffer("call"), put = p.buffer("put");
  const auto cdf = [](double d) { return std::erfc(-d / std::sqrt(2.0)) / 2; };
  for (std::size_t i = 0; i < price.size(); ++i) {
    const double s = price[i], t = years[i], spread = 0.3 * std::sqrt(t), discounted = strike[i] * std::exp(-0.02 * t);
    const double d1 = std::log(s / discounted) / spread + spread / 2;
    const double value = s * cdf(d1) - discounted * cdf(d1 - spread);
    call[i] = static_cast<float>(value);
    put[i] = static_cast<float>(value - s + discounted);
  }
}

void solve_haversine(Problem& p) {
  const auto latitude = p.value<double>("latitude"), longitude = p.value<double>("longitude");
  const auto places = p.buffer<double>("places"), distance = p.buffer<double>("distance");
  for (std::size_t i = 0; i < distance.size(); ++i) {
    const double north = std::sin((places[2 * i] - latitude) / 2), east = std::sin((places[2 * i + 1] - longitude) / 2);
    distance[i] =
        12742 * std::asin(std::sqrt(north * north + std::cos(latitude) * std::cos(places[2 * i]) * east * east));
  }
}

/// The pixel at an offset from position `i`, or the nearest one in the image.
template <class T>
T clamped_pixel(std::span<T> image, int w, int i, int dy, int dx) {
  const int h = static_cast<int>(image.size()) / w;
  return image[std::clamp(i / w + dy, 0, h - 1) * w + std::clamp(i % w + dx, 0, w - 1)];
}

void solve_blur(Problem& p) {
  const int w = p.value("W");
  const auto image = p.buffer<std::uint8_t>("image"), result = p.buffer<std::uint8_t>("result");
  const auto weights = p.buffer<int>("weights");
  for (int i = 0; i < std::ssize(image); ++i) {
    int sum = 0;
    for (int k = 0; k < 25; ++k) sum += weights[k] * clamped_pixel(image, w, i, k / 5 - 2, k % 5 - 2);
    result[i] = std::min(sum / 256, 255);
  }
}

void solve_median(Problem& p) {
  const int w = p.value("W");
  const auto image = p.buffer<std::uint16_t>("image"), result = p.buffer<std::uint16_t>("result");
  for (int i = 0; i < std::ssize(image); ++i) {
    std::array<std::uint16_t, 9> window{};
    for (int k = 0; k < 9; ++k) window[k] = clamped_pixel(image, w, i, k / 3 - 1, k % 3 - 1);
    std::ranges::nth_element(window, window.begin() + 4);
    result[i] = window[4];
  }
}

void fill_hash(Problem& p) {
  p.randomise("keys");
  const auto targets = p.buffer<int>("targets");
  std::iota(targets.begin(), targets.end(), 0);
  std::ranges::shuffle(targets, p.random);
}

void solve_hash(Problem& p) {
  const auto keys = p.buffer<std::uint64_t>("keys"), hashes = p.buffer<std::uint64_t>("hashes");
  const auto targets = p.buffer<int>("targets");
  for (std::size_t i = 0; i < keys.size(); ++i) {
    std::uint64_t h = keys[i];
    for (int round = 0; round < 4; ++round) {
      h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9;
      h = (h ^ h >> 27) * 0x94D049BB133111EB;
    }
    hashes[targets[i]] = h ^ h >> 31;
  }
}

void solve_heat(Problem& p) {
  const int d = p.value("D"), h = p.value("H"), w = p.value("W");
  const auto now = p.buffer<double>("now"), next = p.buffer<double>("next");
  const auto is_inside = [](int at, int size) { return at > 0 && at < size - 1; };
  for (int i = 0; i < d * h * w; ++i) {
    next[i] = now[i];
    if (!is_inside(i % w, w) || !is_inside(i / w % h, h) || !is_inside(i / w / h, d)) continue;
    next[i] += (now[i - 1] + now[i + 1] + now[i - w] + now[i + w] + now[i - h * w] + now[i + h * w] - 6 * now[i]) / 8;
  }
}

void solve_gemv(Problem& p) {
  const auto a = p.buffer("a"), x = p.buffer("x"), y = p.buffer("y");
  for (std::size_t row = 0; row < y.size(); ++row) {
    y[row] = static_cast<float>(std::inner_product(x.begin(), x.end(), &a[row * x.size()], 0.0));
  }
}

void solve_kmeans(Problem& p) {
  const int n = p.value("N"), features = p.value("F");
  const auto points = p.buffer("points"), centres = p.buffer("centres");
  const auto nearest = p.buffer<int>("nearest"), members = p.buffer<int>("members");
  for (int i = 0; i < n; ++i) {
    std::vector<float> distances(members.size());
    for (std::size_t j = 0; j < centres.size(); ++j) {
      const float d = points[j % features * n + i] - centres[j];
      distances[j / features] = std::fma(d, d, distances[j / features]);
    }
    nearest[i] = static_cast<int>(std::ranges::min_element(distances) - distances.begin());
    ++members[nearest[i]];
  }
}

void solve_bitonic(Problem& p) {
  const auto sorted = p.buffer<std::uint32_t>("sorted");
  std::ranges::copy(p.buffer<std::uint32_t>("keys"), sorted.begin());
  for (std::size_t first = 0; first < sorted.size(); first += 256) std::ranges::sort(sorted.subspan(first, 256));
}

void solve_gemm(Problem& p) {
  const int n = p.value("N"), depth = p.value("K");
  const auto alpha = p.value<float>("alpha"), beta = p.value<float>("beta");
  const auto a = p.buffer("a"), b = p.buffer("b"), c = p.buffer("c");
  for (int i = 0; i < std::ssize(c); ++i) {
    float sum = 0;
    for (int k = 0; k < depth; ++k) sum += a[i / n * depth + k] * b[k * n + i % n];
    c[i] = alpha * sum + beta * c[i];
  }
}

void solve_grey(Problem& p) {
  const auto rgb = p.buffer<std::uint8_t>("rgb"), luma = p.buffer<std::uint8_t>("luma");
  for (std::size_t i = 0; i < luma.size(); ++i)
    luma[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) / 256;
}

}  // namespace

Group further_workloads() {
  const Values ragged_line = {{"N", 1003}};
  const Values ragged_image = {{"H", 37}, {"W", 75}};
  return {
      "further",
      {
          {"spmv",
           {{"ROWS", 1 << 17}, {"NNZ", 1 << 21}},
           {{"ROWS", 301}, {"NNZ", 4001}},
           {"ROWS"},
           fill_spmv,
           solve_spmv},
          {"search", {{"N", 1 << 19}, {"M", 50'000}}, {{"N", 1003}, {"M", 77}}, {"M", "N"}, fill_search, solve_search},
          {"blackscholes", {{"N", 1 << 20}}, ragged_line, {"N"}, fill_blackscholes, solve_blackscholes, 2e-6},
          {"haversine",
           {{"N", 1 << 19}, {"latitude", 0.9}, {"longitude", 0.1}},
           {{"N", 1003}, {"latitude", -0.4}, {"longitude", 1.1}},
           {"N"},
           [](Problem& p) { p.randomise("places", -1.5, 1.5); },
           solve_haversine,
           1e-13},
          {"blur",
           {{"H", 1080}, {"W", 1920}},
           ragged_image,
           {"H", "W"},
           [](Problem& p) { p.randomise("image"), p.randomise("weights", 0, 24); },
           solve_blur},
          {"median",
           {{"H", 720}, {"W", 1280}},
           ragged_image,
           {"H", "W"},
           [](Problem& p) { p.randomise("image"); },
           solve_median},
          {"hash", {{"N", 1 << 19}}, ragged_line, {"N"}, fill_hash, solve_hash},
          {"heat",
           {{"D", 120}, {"H", 120}, {"W", 120}},
           {{"D", 7}, {"H", 10}, {"W", 21}},
           {"D", "H", "W"},
           [](Problem& p) { p.randomise("now", 0, 100); },
           solve_heat},
          {"gemv",
           {{"M", 4096}, {"N", 1024}},
           {{"M", 13}, {"N", 101}},
           {"M", "N"},
           [](Problem& p) { p.randomise("a", -1, 1), p.randomise("x", -1, 1); },
           solve_gemv,
           2e-6},
          {"kmeans",
           {{"N", 200'000}, {"F", 16}, {"K", 8}},
           {{"N", 1003}, {"F", 3}, {"K", 5}},
           {"F", "N", "K"},
           [](Problem& p) { p.randomise("points", 0, 1), p.randomise("centres", 0, 1); },
           solve_kmeans},
          {"bitonic", {{"ROWS", 2048}}, {{"ROWS", 3}}, {}, [](Problem& p) { p.randomise("keys"); }, solve_bitonic},
          {"gemm",
           {{"M", 400}, {"K", 400}, {"N", 400}, {"alpha", 1.5F}, {"beta", 0.5F}},
           {{"M", 19}, {"K", 23}, {"N", 45}, {"alpha", 1.5F}, {"beta", 0.5F}},
           {"M", "K", "N"},
           [](Problem& p) { p.randomise("a", -1, 1), p.randomise("b", -1, 1), p.randomise("c", -1, 1); },
           solve_gemm},
          {"grey", {{"N", 3840 * 2160}}, ragged_line, {"N"}, [](Problem& p) { p.randomise("rgb"); }, solve_grey},
      }};
}

}  // namespace kernsmith::bench
