// What ref does with arguments that a kernel file test cannot give it.

#include <array>

#include <kernsmith/device.hpp>

#include "support/catch.hpp"

namespace kernsmith {
namespace {

CompiledKernel on_ref(std::string_view source, const CompileOptions& options = {}) {
  return Device::open("ref").compile(Module::parse(source).kernel(), options);
}

TEST_CASE("ref follows memory, not names, where arguments overlap") {
  const CompiledKernel copy = on_ref(R"(
    kernel copy(from: in i32[N], to: out i32[N]) block(4) grid(1) { to[thread_idx.x] = from[thread_idx.x] + 1; })");
  const Buffer all = copy.device().upload(std::vector{0, 1, 2, 3, 4, 5, 6, 7});

  copy(all.slice(0, 0, 4), all.slice(0, 0, 4));
  copy(all.slice(0, 0, 8, 2), all.slice(0, 1, 8, 2));
  CHECK(all.read<int>() == std::vector{1, 2, 3, 4, 4, 5, 6, 7});
  CHECK_THROWS_WITH(copy(all.slice(0, 0, 4), all.slice(0, 1, 5)), has_text("reads it as part of 'from'"));
}

TEST_CASE("ref sees a race between types of different sizes, and through a stride of zero") {
  const CompiledKernel mixed = on_ref(R"(
    kernel mixed(words: out u32[2], bytes: out u8[8], at: i32) block(2) grid(1) {
      if thread_idx.x == 0 { words[0] = 1; } else { bytes[at] = 2; }
    })");
  const Device device = mixed.device();
  std::array<std::uint32_t, 2> memory{};
  const Buffer words = device.wrap(memory.data(), Type::U32, {2});
  const Buffer bytes = device.wrap(memory.data(), Type::U8, {8});
  mixed(words, bytes, 4);
  CHECK(memory == std::array<std::uint32_t, 2>{1, 2});
  CHECK_THROWS_WITH(mixed(words, bytes, 3), has_text("data race"));

  const CompiledKernel spread = on_ref(R"(
    kernel spread(from: in u32[2], to: out u32[2]) block(2) grid(1) { to[thread_idx.x] = from[thread_idx.x]; })");
  CHECK_THROWS_WITH(spread(device.wrap(memory.data(), Type::U32, {2}, {0}), words), has_text("data race"));
}

double weigh(std::int8_t a, float b, std::uint64_t c, bool d, double e, std::int16_t f, int g, int h, int i, int j) {
  return a + b + static_cast<double>(c) + (d ? e : 0) + f + g + h + i + j;
}

TEST_CASE("ref calls a host function with more arguments than fit in registers") {
  const CompiledKernel call = on_ref(R"(
    extern fn weigh(a: i8, b: f32, c: u64, d: bool, e: f64, f: i16, g: i32, h: i32, i: i32, j: i32) -> f64;
    kernel call(y: out f64[2]) block(2) grid(1) {
      y[thread_idx.x] = weigh(-1, 0.5, 1 << 40, thread_idx.x == 1, 0.25, -300, 1, 2, 3, -4);
    })",
                                     {.host_functions = {HostFunction::of("weigh", weigh)}});
  const Buffer y = call.device().zeros(Type::F64, {2});
  call(y);
  CHECK(y.read<double>() == std::vector{0x1p40 - 298.5, 0x1p40 - 298.25});
}

}  // namespace
}  // namespace kernsmith
