// The stand-in driver itself, on plain CUDA C++ and bare calls, with answers from the host and from NVIDIA's manuals.

#include <cuda.h>

#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <thread>
#include <vector>

#include "backends/cuda/nvrtc.hpp"
#include "cuda/support.hpp"

namespace {

using Words = std::vector<std::uint32_t>;

std::string ptx_of(const std::string& source) {
  return kernsmith::cuda::compile_with_nvrtc(source, "plain.cu", {"-arch=compute_90"}).ptx;
}

/// A kernel `k(unsigned* x)` with this body.
std::string kernel_of(const std::string& body) {
  return ptx_of("extern \"C\" __global__ void k(unsigned* x) { const int t = threadIdx.x; " + body + " }");
}

/// The same in PTX. It has x[0], x[1] and x[2] in `a`, `b` and `c`, and leaves `d` in x[0].
std::string instructions(const std::string& text) {
  return R"(.version 8.0
    .target sm_90
    .address_size 64
    .visible .entry k(.param .u64 x) {
      .reg .b64 p, w; .reg .b32 a, b, c, d; .reg .b16 h, i; .reg .pred q;
      ld.param.u64 p, [x]; ld.u32 a, [p]; ld.u32 b, [p+4]; ld.u32 c, [p+8];)" +
         text + "; st.u32 [p], d; ret; }";
}

struct Bare : Tidy {
  Bare() {
    REQUIRE(cuInit(0) == CUDA_SUCCESS);
    REQUIRE(cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
    REQUIRE(cuCtxPushCurrent(context) == CUDA_SUCCESS);
  }
  Bare(const Bare&) = delete;
  Bare& operator=(const Bare&) = delete;
  ~Bare() {
    cuCtxPopCurrent(nullptr);
    cuDevicePrimaryCtxRelease(0);
  }

  /// Gives the first status that is not a success.
  static CUresult try_run(const std::string& ptx, Words& x, std::array<unsigned, 3> grid, unsigned threads,
                          unsigned shared_bytes = 0) {
    CUmodule module = nullptr;
    if (const CUresult status = cuModuleLoadData(&module, ptx.c_str())) return status;
    CUfunction function = nullptr;
    CUdeviceptr memory = 0;
    void* arguments[] = {&memory};
    REQUIRE(cuModuleGetFunction(&function, module, "k") == CUDA_SUCCESS);
    REQUIRE(cuMemAlloc(&memory, 4 * x.size()) == CUDA_SUCCESS);
    cuMemcpyHtoDAsync(memory, x.data(), 4 * x.size(), nullptr);
    const CUresult launched =
        cuLaunchKernel(function, grid[0], grid[1], grid[2], threads, 1, 1, shared_bytes, nullptr, arguments, nullptr);
    cuMemcpyDtoHAsync(x.data(), memory, 4 * x.size(), nullptr);
    const CUresult ended = cuCtxSynchronize();
    cuMemFree(memory);
    cuModuleUnload(module);
    return launched != CUDA_SUCCESS ? launched : ended;
  }

  static Words run(const std::string& ptx, Words x, unsigned threads = 1, unsigned blocks = 1) {
    REQUIRE(try_run(ptx, x, {blocks, 1, 1}, threads) == CUDA_SUCCESS);
    return x;
  }

  CUcontext context = nullptr;
};

Words counting(std::size_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), 0);
  return words;
}

std::uint32_t bits(float value) { return std::bit_cast<std::uint32_t>(value); }

}  // namespace

TEST_CASE_METHOD(Bare, "the stand-in runs shared memory, barriers and atomics") {
  const Words sums = run(kernel_of(R"(
    __shared__ unsigned part[64];
    part[t] = x[1 + blockIdx.x * 64 + t];
    __syncthreads();
    for (int s = 32; s > 0; s >>= 1) { if (t < s) part[t] += part[t + s]; __syncthreads(); }
    const int odd = __syncthreads_count(t & 1);
    if (t == 0) atomicAdd(x, part[0] + odd);)"),
                         counting(193), 64, 3);
  CHECK(sums[0] == 192 * 193 / 2 + 3 * 32);
}

TEST_CASE_METHOD(Bare, "the stand-in runs warps") {
  const Words got = run(kernel_of(R"(
    const unsigned all = ~0u, v = 10 * t;
    x[t] = __shfl_up_sync(all, v, 3);
    x[64 + t] = __shfl_down_sync(all, v, 3, 8);
    x[128 + t] = __shfl_xor_sync(all, v, 5) + __shfl_sync(all, v, 33);
    if (t >= 32) x[192 + t] = __ballot_sync(all, t % 3 == 0) ^ __reduce_add_sync(all, t) ^ __all_sync(all, t > 32);)"),
                        Words(256), 64);
  for (unsigned t = 0; t < 64; ++t) {
    CHECK(got[t] == 10 * (t % 32 < 3 ? t : t - 3));
    CHECK(got[64 + t] == 10 * (t % 8 > 4 ? t : t + 3));
    CHECK(got[128 + t] == 10 * (t ^ 5) + 10 * (t / 32 * 32 + 1));
    CHECK(got[192 + t] == (t < 32 ? 0 : 0x92492492 ^ (16 * (32 + 63))));
  }
}

TEST_CASE_METHOD(Bare, "the stand-in runs calls, local and constant arrays, and NVIDIA's math library") {
  const Words got = run(ptx_of(R"(
    __constant__ short table[4] = {-1, 2, -3, 4};
    __device__ __noinline__ long long fib(int n, int* calls) { ++*calls; return n < 2 ? n : fib(n - 1, calls) + fib(n - 2, calls); }
    extern "C" __global__ void k(unsigned* x) {
      int calls[4] = {};
      x[0] = fib(x[0], &calls[x[1]]) + table[x[1]];
      x[1] = calls[2];
      const float v = __uint_as_float(x[2]);
      x[2] = __float_as_uint(sinf(v));
      x[3] = __float_as_uint(float(exp(double(v) * 1e-30) * cbrt(double(v))));
    })"),
                        {10, 2, bits(1e30F), 0});
  CHECK(got[0] == 55 - 3);
  CHECK(got[1] == 177);
  CHECK(std::abs(std::bit_cast<float>(got[2]) - std::sin(double{1e30F})) < 2e-7);
  CHECK(std::abs(std::bit_cast<float>(got[3]) / (std::exp(1.0) * 1e10) - 1) < 2e-7);
}

TEST_CASE_METHOD(Bare, "the stand-in gives the PTX manual's values at the edges") {
  struct Case {
    const char* text;
    Words in;
    std::uint32_t result;
  };
  const std::uint32_t nan = 0x7FC00000;
  const std::uint32_t next_to_one = bits(1) + 1;
  const Case cases[] = {
      {"shl.b32 d, a, b", {1, 33, 0}, 0},
      {"shr.s32 d, a, b", {0x80000000, 99, 0}, ~0U},
      {"mul.hi.s32 d, a, b", {~0U, 5, 0}, ~0U},
      {"mul.wide.u32 w, a, b; mov.b64 {_, d}, w", {~0U, 5, 0}, 4},
      {"add.cc.u32 d, a, b; addc.u32 d, c, 0", {~0U, 1, 7}, 8},
      {"bfe.s32 d, a, b, c", {0xF0, 4, 4}, ~0U},
      {"bfi.b32 d, a, b, c, 8", {0xAB, 0, 28}, 0xB0000000},
      {"bfind.s32 d, a", {0xFFFFFF00, 0, 0}, 7},
      {"prmt.b32 d, a, b, c", {0x33221180, 0x77665544, 0x8740}, 0xFF774480},
      {"shf.l.wrap.b32 d, a, b, c", {0x80000000, 1, 33}, 3},
      {"cvt.s8.s32 d, a", {200, 0, 0}, 0xFFFFFFC8},
      {"cvt.rzi.s32.f32 d, a", {bits(-3e9F), 0, 0}, 0x80000000},
      {"cvt.rzi.s32.f32 d, a", {nan, 0, 0}, 0},
      {"cvt.f64.f32 w, a; cvt.rzi.s32.f64 d, w", {nan, 0, 0}, 0x80000000},
      {"cvt.rni.f32.f32 d, a", {bits(2.5F), 0, 0}, bits(2)},
      {"cvt.rz.f32.u32 d, a", {~0U, 0, 0}, bits(4294967040.0F)},
      {"cvt.rn.f16.f32 h, a; cvt.u32.u16 d, h", {bits(65520), 0, 0}, 0x7C00},
      {"cvt.rn.f16.f32 h, a; cvt.f32.f16 d, h", {bits(0x1.8p-24F), 0, 0}, bits(0x1p-23F)},
      {"cvt.rn.bf16x2.f32 d, a, b", {0x3F808000, 0x3F818000, 0}, 0x3F803F82},
      {"add.rn.f16x2 d, a, b", {0x3C004000, 0x3C004000, 0}, 0x40004400},
      {"add.rp.f32 d, a, b", {bits(1), 1, 0}, next_to_one},
      {"sub.rm.f32 d, a, a", {bits(1), 0, 0}, bits(-0.0F)},
      {"add.ftz.f32 d, a, b", {1, 1, 0}, 0},
      {"min.f32 d, a, b", {0, bits(-0.0F), 0}, bits(-0.0F)},
      {"max.f32 d, a, b", {nan, bits(-1), 0}, bits(-1)},
      {"setp.ne.f32 q, a, b; selp.b32 d, 1, 0, q", {nan, 0, 0}, 0},
      {"setp.neu.f32 q, a, b; selp.b32 d, 1, 0, q", {nan, 0, 0}, 1},
      {"atom.add.f32 d, [p], b; ld.u32 d, [p]", {bits(1), bits(2), 0}, bits(3)},
      {"atom.add.f32 d, [p], b; ld.u32 d, [p]", {1, 1, 0}, 0},
      // ptxas is free to fuse the second pair, and so the stand-in does.
      {"mul.rn.f32 d, a, a; sub.rn.f32 d, d, b", {next_to_one, next_to_one + 1, 0}, 0},
      {"mul.f32 d, a, a; sub.f32 d, d, b", {next_to_one, next_to_one + 1, 0}, bits(0x1p-46F)},
  };
  for (const Case& c : cases) {
    INFO(c.text);
    CHECK(run(instructions(c.text), c.in)[0] == c.result);
  }
}

TEST_CASE_METHOD(Bare, "the stand-in stops at an instruction that it does not know") {
  Words x(3);
  CHECK(try_run(instructions("nanosleep.u32 a"), x, {1, 1, 1}, 1) == CUDA_ERROR_INVALID_PTX);
  CHECK(try_run(instructions("prmt.b32.f4e d, a, b, c"), x, {1, 1, 1}, 1) == CUDA_ERROR_INVALID_PTX);
}

TEST_CASE_METHOD(Bare, "the stand-in ends the context as a GPU would") {
  const auto [text, status] = GENERATE(table<const char*, CUresult>({
      {"ld.u32 d, [p+12]", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ld.shared.u32 d, [a]", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ld.v2.u32 {a, d}, [p+4]", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"mov.u32 a, %tid.x; setp.eq.u32 q, a, 0; @q bar.sync 0; @!q bar.sync 0", CUDA_ERROR_LAUNCH_TIMEOUT},
      {"trap", CUDA_ERROR_LAUNCH_FAILED},
  }));
  Words x(3);
  CHECK(try_run(instructions(text), x, {1, 1, 1}, 2) == status);
  CUdeviceptr memory = 0;
  CHECK(cuMemAlloc(&memory, 4) == status);
}

TEST_CASE_METHOD(Bare, "the stand-in holds callers to the rules") {
  CUdeviceptr memory = 0;
  Words x(3);
  const std::string empty = instructions("mov.u32 d, 0");
  CHECK(cuMemAlloc(&memory, 0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemsetD8Async(0x1000, 0, 4, nullptr) == CUDA_ERROR_INVALID_VALUE);
  CHECK(try_run(empty, x, {1, 65536, 1}, 1) == CUDA_ERROR_INVALID_VALUE);
  CHECK(try_run(empty, x, {1, 1, 1}, 1025) == CUDA_ERROR_INVALID_VALUE);
  CHECK(try_run(empty, x, {1, 1, 1}, 1, 49153) == CUDA_ERROR_INVALID_VALUE);
  CUresult elsewhere = CUDA_SUCCESS;
  std::thread([&] { elsewhere = cuMemAlloc(&memory, 4); }).join();
  CHECK(elsewhere == CUDA_ERROR_INVALID_CONTEXT);

  CUjit_option key = CU_JIT_WALL_TIME;
  void* value = nullptr;
  CUlinkState link = nullptr;
  std::string ptx = empty;
  const auto add = [&](std::size_t size) {
    return cuLinkAddData(link, CU_JIT_INPUT_PTX, ptx.data(), size, "a", 0, nullptr, nullptr);
  };
  REQUIRE(cuLinkCreate(1, &key, &value, &link) == CUDA_SUCCESS);
  CHECK(add(ptx.size()) == CUDA_ERROR_INVALID_VALUE);
  CHECK(add(ptx.size() + 1) == CUDA_SUCCESS);
  key = CU_JIT_MAX_REGISTERS;
  CHECK(cuLinkDestroy(link) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuLinkDestroy(link) == CUDA_ERROR_INVALID_HANDLE);
  CHECK(stand_in_take_violations() == 9);
}

TEST_CASE_METHOD(Bare, "the stand-in does work only when it is waited for") {
  CUdeviceptr memory = 0;
  std::uint32_t word = 0;
  REQUIRE(cuMemAlloc(&memory, 4) == CUDA_SUCCESS);
  cuMemsetD8Async(memory, 1, 4, nullptr);
  cuMemcpyDtoHAsync(&word, memory, 4, nullptr);
  CHECK(word == 0);
  cuStreamSynchronize(nullptr);
  CHECK(word == 0x01010101);
  cuMemFree(memory);
}
