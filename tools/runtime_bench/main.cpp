// What the runtime itself costs: compiles, launches, allocations and, over a long life, memory.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <limits>

#include <fmt/core.h>

#include <kernsmith/config.hpp>
#include <kernsmith/device.hpp>

#include "tools/cli/launch.hpp"

namespace kernsmith::cli {
namespace {

namespace fs = std::filesystem;

/// A different kernel for each number.
Kernel numbered_kernel(std::int64_t number) {
  return Module::parse(fmt::format(R"(
    kernel add(x: in i32[N], y: inout i32[N]) block(32) threads(N) {{
      if global_idx.x < N {{ y[global_idx.x] += x[global_idx.x] + {}; }}
    }})",
                                   number))
      .kernel();
}

/// Microseconds for one call: the mean over `calls` of them.
template <class Work>
double microseconds_of(int calls, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
}

/// The least that `measure` gives in some rounds.
template <class Measure>
double best_of(int rounds, const Measure& measure) {
  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < rounds; ++round) best = std::min(best, measure());
  return best;
}

void show(const char* what, double microseconds) { fmt::print("{:<52} {:>12.3f} us\n", what, microseconds); }

void compare(const char* slow_name, double slow, const char* fast_name, double fast) {
  show(slow_name, slow);
  fmt::print("{:<52} {:>12.3f} us  {:.1f}x as fast\n", fast_name, fast, slow / fast);
}

void measure_compiles(const Device& device) {
  // With no room in memory, each compile goes to the disk.
  const std::shared_ptr<const Config> before = configuration();
  Config forgetful = *before;
  forgetful.cache.memory_limit = 0;
  configure(forgetful);
  constexpr int rounds = 7;
  const auto compile_each = [&] {
    int number = 0;
    return best_of(rounds, [&] {
      const Kernel kernel = numbered_kernel(++number);
      return microseconds_of(1, [&] { (void)device.compile(kernel); });
    });
  };
  const double cold = compile_each();
  compare("compile, cold", cold, "compile, from the disk cache", compile_each());
  configure(*before);
}

void measure_launches(const Device& device) {
  constexpr int rounds = 15;
  const int calls = device.info().backend == "cpu" ? 10'000 : 200;
  const Kernel kernel = numbered_kernel(0);
  const CompiledKernel add = device.compile(kernel);
  const CompiledKernel empty = device.compile(Module::parse("kernel empty() block(1) grid(1) {}"));
  const Buffer x = device.zeros(Type::I32, {32});
  const Buffer y = device.zeros(Type::I32, {32});
  const Stream stream = device.create_stream();
  const auto best = [&](const auto& work) { return best_of(rounds, [&] { return microseconds_of(calls, work); }); };

  compare("launch an empty kernel, and wait", best([&] { empty(); }), "compile, found in memory",
          best([&] { (void)device.compile(kernel); }));
  show("launch with two buffers, and wait", best([&] { add(x, y); }));
  show("the same on a stream", best([&] {
         stream.launch(add, x, y);
         stream.wait();
       }));
  show("the same, with one wait for many", best_of(rounds, [&] {
         const double queueing = microseconds_of(calls, [&] { stream.launch(add, x, y); });
         return queueing + microseconds_of(1, [&] { stream.wait(); }) / calls;
       }));
}

void measure_allocations(const Device& device) {
  constexpr int rounds = 15;
  const Shape shape{16 << 20};
  const double fresh = best_of(rounds, [&] {
    device.trim();
    return microseconds_of(1, [&] { (void)device.zeros(Type::U8, shape); });
  });
  const double warm =
      best_of(rounds, [&] { return microseconds_of(1000, [&] { (void)device.allocate(Type::U8, shape); }); });
  compare("allocate 16 MiB afresh, and touch it", fresh, "allocate it from a warm pool", warm);
  show("allocate it from a warm pool, and touch it",
       best_of(rounds, [&] { return microseconds_of(1, [&] { (void)device.zeros(Type::U8, shape); }); }));
}

double resident_mebibytes() {
  std::int64_t all_pages = 0;
  std::int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return static_cast<double>(resident_pages * ::sysconf(_SC_PAGESIZE)) / 0x1p20;
}

void soak(const Device& device, std::int64_t kernels) {
  constexpr int launches_each = 100;
  const Stream stream = device.create_stream();
  fmt::print("{:>10} {:>10} {:>14} {:>14}\n", "kernels", "launches", "resident MiB", "pool KiB");
  for (std::int64_t number = 1; number <= kernels; ++number) {
    const CompiledKernel add = device.compile(numbered_kernel(number));
    const Shape shape{1 + number % 50};
    const Buffer y = device.zeros(Type::I32, shape);
    for (int launch = 0; launch < launches_each; ++launch) {
      const Buffer x = stream.allocate(Type::I32, shape);
      stream.zero(x);
      stream.launch(add, x, y);
    }
    if (y.read<int>().back() != number * launches_each) throw Error(fmt::format("kernel {} gives a wrong sum", number));
    if (number % std::max<std::int64_t>(kernels / 10, 1) != 0) continue;
    fmt::print("{:>10} {:>10} {:>14.1f} {:>14}\n", number, number * launches_each, resident_mebibytes(),
               device.memory_usage().reserved >> 10);
    std::fflush(stdout);
  }
}

void run(const std::vector<std::string>& words, const fs::path& cache_folder) {
  std::string device_name;
  std::int64_t soak_kernels = 0;
  const bool go_on = parse_options("kernsmith-runtime-bench", words, [&](Options& options) {
    options.describe("Time the runtime's own work",
                     {"kernsmith-runtime-bench --device opencl", "kernsmith-runtime-bench --soak 10000"});
    declare_device(options, device_name);
    options.add("--soak", "KERNELS", soak_kernels,
                "Instead, watch memory over that many kernels, each launched 100 times");
  });
  if (!go_on) return;

  Config config;
  config.cache.dir = cache_folder;
  configure(config);
  // A cold compile must not be found in the driver's own cache either.
  ::setenv("POCL_CACHE_DIR", (cache_folder / "pocl").c_str(), 1);
  ::setenv("CUDA_CACHE_DISABLE", "1", 1);

  const Device device = Device::open(device_name);
  fmt::print("{}: {}\n", device.info().id, device.info().name);
  if (soak_kernels > 0) return soak(device, soak_kernels);
  measure_compiles(device);
  measure_launches(device);
  measure_allocations(device);
}

}  // namespace
}  // namespace kernsmith::cli

int main(int argc, char** argv) {
  std::string folder;
  int status = 0;
  try {
    folder = std::filesystem::temp_directory_path() / "kernsmith-bench-XXXXXX";
    if (::mkdtemp(folder.data()) == nullptr) throw kernsmith::FileError(folder + ": cannot make it");
    kernsmith::cli::run({argv + 1, argv + argc}, folder);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    status = 1;
  }
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  return status;
}
