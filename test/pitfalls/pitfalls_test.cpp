// Faults that other kernel compilers have had, and that a kernel file cannot provoke.
#include <sys/mman.h>
#include <unistd.h>

#include <clocale>
#include <locale>
#include <numeric>

#include <kernsmith/device.hpp>
#include <kernsmith/generate.hpp>

#include "support/catch.hpp"

using namespace kernsmith;

namespace {

Device each_device() {
  Device device = Device::open(GENERATE(from_range(list_devices())).id);
  UNSCOPED_INFO(device.info().id);
  return device;
}

}  // namespace

TEST_CASE("the locale changes neither what is read nor what is written") {
  const auto everything = [] {
    const Module module = Module::parse(R"(
      kernel k(x: inout f64[1000000], y: out f32[1]) block(1000) {
        x[thread_idx.x] = 0.5 + 1234567.25 * x[1000];
        y[0] = 1e-3;
      })");
    return module.to_string() + generate_cuda(module.kernels()) + generate_opencl(module.kernels()) +
           Scalar::parse(Type::F64, "1000.5").to_string();
  };
  const std::string expected = everything();
  if (std::setlocale(LC_ALL, "de_DE") == nullptr) {
    WARN("Skipped: there is no German locale; install the package 'locales'");
    return;
  }
  std::locale::global(std::locale("de_DE"));
  const std::string half = std::to_string(0.5);
  const std::string german = everything();
  std::locale::global(std::locale::classic());
  CHECK(half == "0,500000");
  CHECK(german == expected);
}

TEST_CASE("a thread that a guard switches off does not touch the page after a buffer") {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  auto* memory = static_cast<char*>(::mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(::mprotect(memory + page, page, PROT_READ | PROT_WRITE) == 0);
  const Module module = Module::parse(R"(
    type T = u8;
    kernel k(x: inout T[N], sum: out i32[1]) block(64) threads(N + 1) {
      let i = global_idx.x;
      var seen = 0;
      if i < N { seen += i32(x[i]); }
      if i >= 1 && i <= N { seen += i32(x[i - 1]); }
      if i < N { seen += i32(x[N - 1 - i]); }
      if 2 * i < N { seen += i32(x[2 * i]); }
      if i > N + 100 { seen += i32(x[N]); }
      barrier();
      if i < N { x[i] = 7; }
      atomic_add(sum[0], seen);
    })");
  const Device cpu = Device::open();
  const Type type = GENERATE(Type::U8, Type::I32);
  const bool unchecked = GENERATE(false, true);
  const CompiledKernel kernel =
      cpu.compile(module.specialise({{"T", std::string(to_string(type))}}), {}, {.unchecked = unchecked});
  for (const std::int64_t count : {1, 5, 20, 33}) {
    for (char* first : {memory + page, memory + 2 * page - count * size_of(type)}) {
      std::fill_n(memory + page, page, 0);
      for (std::int64_t i = 0; i < count; ++i) first[i * size_of(type)] = 1;
      const Buffer sum = cpu.zeros(Type::I32, {1});
      kernel(cpu.wrap(first, type, {count}), sum);
      CHECK(sum.read<int>()[0] == 3 * count + (count + 1) / 2);
      CHECK(std::accumulate(memory + page, memory + 2 * page, 0) == 7 * count);
    }
  }
  ::munmap(memory, 3 * page);
}

TEST_CASE("an element past 2^31 bytes is written") {
  const Device device = each_device();
  const Shape shape{65536, 40000};
  if (shape[0] * shape[1] > device.info().max_buffer_bytes) {
    CHECK_THROWS_AS(device.allocate(Type::U8, shape), DeviceError);
    return;
  }
  const Buffer x = device.allocate(Type::U8, shape);
  device.compile(Module::parse(R"(
    kernel k(x: out u8[H, W]) block(32) grid(1) { x[H - 1, W - 32 + thread_idx.x] = u8(thread_idx.x); })"))(x);
  CHECK(x.slice(0, 65535, 65536).slice(1, 39998, 40000).read<std::uint8_t>() == std::vector<std::uint8_t>{30, 31});
}

TEST_CASE("a wide load from a view of f16 that starts at element 1") {
  const Device device = each_device();
  std::vector<std::uint16_t> halves(17);
  for (int i = 0; i < 17; ++i) halves[i] = Scalar(i).convert(Type::F16).bits();
  const Buffer all = device.allocate(Type::F16, {17});
  all.write_bytes(std::as_bytes(std::span(halves)));
  const Buffer y = device.zeros(Type::F32, {16});
  device.compile(Module::parse(R"(
    kernel k(x: in f16[16], y: out f32[16]) block(2) grid(1) {
      store(y[8 * thread_idx.x], f32x8(load(f16x8, x[8 * thread_idx.x])));
    })"))(all.slice(0, 1, 17), y);
  std::vector<float> expected(16);
  std::iota(expected.begin(), expected.end(), 1.0F);
  CHECK(y.read<float>() == expected);
}
