#include <algorithm>
#include <array>
#include <cmath>

#include "tools/bench/workload.hpp"

namespace kernsmith::bench {
namespace {

void solve_saxpy(Problem& p) {
  const auto a = p.value<float>("a");
  const auto x = p.buffer("x"), y = p.buffer("y");
  for (std::size_t i = 0; i < x.size(); ++i) y[i] = std::fma(a, x[i], y[i]);
}

void solve_reduce(Problem& p) {
  const auto x = p.buffer("x"), sums = p.buffer("sums");
  for (std::size_t run = 0; run < sums.size(); ++run) {
    std::array<float, 256> part{};
    std::copy_n(&x[run * 256], std::min<std::size_t>(256, x.size() - run * 256), part.begin());
    for (int half = 128; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) part[i] += part[i + half];
    }
    sums[run] = part[0];
  }
}

void solve_scan(Problem& p) {
  const auto x = p.buffer<std::uint32_t>("x"), y = p.buffer<std::uint32_t>("y");
  for (std::size_t i = 0; i < x.size(); ++i) y[i] = x[i] + (i % 256 == 0 ? 0 : y[i - 1]);
}

void solve_transpose(Problem& p) {
  const int h = p.value("H"), w = p.value("W");
  const auto x = p.buffer("x"), y = p.buffer("y");
  for (int i = 0; i < h * w; ++i) y[i % w * h + i / w] = x[i];
}

void solve_matmul(Problem& p) {
  const int m = p.value("M"), n = p.value("N"), depth = p.value("K");
  const auto a = p.buffer("a"), b = p.buffer("b"), c = p.buffer("c");
  for (int row = 0; row < m; ++row) {
    for (int k = 0; k < depth; ++k) {
      for (int col = 0; col < n; ++col)
        c[row * n + col] = std::fma(a[row * depth + k], b[k * n + col], c[row * n + col]);
    }
  }
}

void solve_stencil(Problem& p) {
  const int h = p.value("H"), w = p.value("W");
  const auto x = p.buffer("x"), y = p.buffer("y");
  for (int row = 1; row < h - 1; ++row) {
    for (int i = row * w + 1; i < row * w + w - 1; ++i)
      y[i] = 0.2F * (x[i] + x[i - 1] + x[i + 1] + x[i - w] + x[i + w]);
  }
}

void solve_softmax(Problem& p) {
  const int columns = p.value("COLS");
  const auto x = p.buffer("x"), y = p.buffer("y");
  for (std::size_t first = 0; first < x.size(); first += columns) {
    double sum = 0;
    for (const float value : x.subspan(first, columns)) sum += std::exp(double{value});
    for (std::size_t i = first; i < first + columns; ++i) y[i] = static_cast<float>(std::exp(double{x[i]}) / sum);
  }
}

void solve_mandelbrot(Problem& p) {
  const int n = p.value("N");
  const auto steps = p.buffer<int>("steps");
  const auto along = [n](float start, int i) { return start + 3 * static_cast<float>(i) / static_cast<float>(n); };
  for (int i = 0; i < n * n; ++i) {
    const float cr = along(-2, i % n), ci = along(-1.5, i / n);
    for (float zr = 0, zi = 0; steps[i] < 256 && zr * zr + zi * zi <= 4; ++steps[i]) {
      zi = 2 * std::exchange(zr, zr * zr - zi * zi + cr) * zi + ci;
    }
  }
}

void solve_nbody(Problem& p) {
  const int n = p.value("N");
  const auto bodies = p.buffer("bodies"), pull = p.buffer("pull");
  for (int i = 0; i < n; ++i) {
    std::array<double, 3> sum{};
    for (int j = 0; j < n; ++j) {
      std::array<double, 3> d{};
      for (int axis = 0; axis < 3; ++axis) d[axis] = bodies[axis * n + j] - bodies[axis * n + i];
      const double squared = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
      const double strength = bodies[3 * n + j] / (squared * std::sqrt(squared));
      for (int axis = 0; axis < 3; ++axis) sum[axis] += d[axis] * strength;
    }
    for (int axis = 0; axis < 3; ++axis) pull[axis * n + i] = static_cast<float>(sum[axis]);
  }
}

void solve_histogram(Problem& p) {
  const auto bins = p.buffer<int>("bins");
  for (const int value : p.buffer<int>("x")) ++bins[value & 255];
}

void fill_real_x(Problem& p) { p.randomise("x", -4, 4); }

}  // namespace

Group suite_workloads() {
  const Values line = {{"N", 1 << 22}};
  const Values ragged_line = {{"N", 20011}};
  const Values square = {{"H", 2048}, {"W", 2048}};
  const Values ragged_square = {{"H", 37}, {"W", 131}};
  return {"suite",
          {
              {"saxpy",
               {{"N", 1 << 22}, {"a", 2.5F}},
               {{"N", 1001}, {"a", -0.3F}},
               {"N"},
               [](Problem& p) { fill_real_x(p), p.randomise("y", -1, 1); },
               solve_saxpy},
              {"reduce", line, ragged_line, {"N"}, fill_real_x, solve_reduce},
              {"scan", line, ragged_line, {"N"}, [](Problem& p) { p.randomise("x", -1000, 1000); }, solve_scan},
              {"transpose", square, ragged_square, {"H", "W"}, fill_real_x, solve_transpose},
              {"matmul",
               {{"M", 512}, {"N", 512}, {"K", 512}},
               {{"M", 37}, {"N", 53}, {"K", 29}},
               {"M", "N", "K"},
               [](Problem& p) { p.randomise("a", -1, 1), p.randomise("b", -1, 1); },
               solve_matmul},
              {"stencil", square, ragged_square, {"H", "W"}, fill_real_x, solve_stencil},
              {"softmax",
               {{"ROWS", 4096}, {"COLS", 1024}},
               {{"ROWS", 7}, {"COLS", 203}},
               {"COLS"},
               fill_real_x,
               solve_softmax,
               2e-6},
              {"mandelbrot", {{"N", 1024}}, {{"N", 71}}, {"N"}, [](Problem&) {}, solve_mandelbrot, 0, 0.01},
              {"nbody",
               {{"N", 4096}},
               {{"N", 301}},
               {"N"},
               [](Problem& p) { p.randomise("bodies", 0, 1); },
               solve_nbody,
               2e-3},
              {"histogram",
               line,
               ragged_line,
               {"N"},
               [](Problem& p) { p.randomise("x"), p.randomise("bins", 0, 9); },
               solve_histogram},
          }};
}

}  // namespace kernsmith::bench
