// A host that rounds upwards and flushes denormals gets the same bits as any other, and keeps its mode.

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "support.hpp"

namespace kernsmith::test {
namespace {

class UnusualMode {
 public:
  UnusualMode() {
    std::fegetenv(&before_);
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | flushes_denormals);
#endif
  }
  UnusualMode(const UnusualMode&) = delete;
  UnusualMode& operator=(const UnusualMode&) = delete;
  ~UnusualMode() { std::fesetenv(&before_); }

  [[nodiscard]] static bool holds() {
#ifdef __x86_64__
    if ((_mm_getcsr() & flushes_denormals) != flushes_denormals || _MM_GET_ROUNDING_MODE() != _MM_ROUND_UP)
      return false;
#endif
    return std::fegetround() == FE_UPWARD;
  }

 private:
  static constexpr unsigned flushes_denormals = 0x8040;  // in results and in operands
  std::fenv_t before_{};
};

TEST_CASE("the host's floating-point mode neither changes a result nor is changed", "[host]") {
  const Device device = open_device();
  const UnusualMode mode;
  const CompiledKernel kernel = compile(device, R"(
    kernel modes(one: f32, y: out u32[N, 6]) block(64) threads(N) {
      let i = global_idx.x;
      if i >= N { return; }
      y[i, 0] = bitcast(u32, one + 0x1p-30);
      y[i, 1] = bitcast(u32, one * 0x1p-140 * 0.5);
      y[i, 2] = bitcast(u32, f32(1) + f32(0x1p-30));
      y[i, 3] = bitcast(u32, 0.7f32);
      y[i, 4] = u32(bitcast(u64, f64(0.3)));
      y[i, 5] = u32(bitcast(u16, 0.1f16));
    })");
  const std::vector<std::uint32_t> row{0x3F80'0000, 0x100, 0x3F80'0000, 0x3F33'3333, 0x3333'3333, 0x2E66};
  // The second launch is large enough for the workers.
  for (const std::int64_t rows : {1, 50'000}) {
    const Buffer y = device.zeros(Type::U32, {rows, 6});
    kernel(1.0F, y);
    std::vector<std::uint32_t> expected;
    for (std::int64_t i = 0; i < rows; ++i) expected.insert(expected.end(), row.begin(), row.end());
    CHECK((y.read<std::uint32_t>() == expected));
    CHECK(UnusualMode::holds());
  }
}

}  // namespace
}  // namespace kernsmith::test
