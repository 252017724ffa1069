// The caches of compiled kernels, in memory and on disk.

#include <future>
#include <latch>

#include <kernsmith/cache.hpp>

#include "runtime/files.hpp"
#include "runtime/native.hpp"
#include "support.hpp"

namespace kernsmith::test {
namespace {

namespace fs = std::filesystem;

Kernel numbered(int number) {
  return Module::parse("kernel k(x: out i32[1]) block(1) grid(1) { x[0] = " + std::to_string(number) + "; }").kernel();
}

/// An empty disk cache, and the compilation log.
struct FreshCache {
  [[nodiscard]] std::vector<fs::path> entries() const {
    return {fs::directory_iterator(folder.path() / "cache/kernels"), fs::directory_iterator()};
  }

  /// On a device of its own, as a new process would.
  static bool has_to_compile(const Kernel& kernel, const CompileOptions& options = {}, const char* version = "1") {
    const auto driver = MockDriver::make();
    driver->version = version;
    CHECK(runtime::make_device(driver).compile(kernel, options));
    return driver->compiles != 0;
  }

  TemporaryFolder folder;
  Lines log;
  Configured configured{[this](Config& config) {
    config.cache.dir = folder.path() / "cache";
    config.log.compilation = {LogLevel::Basic, {log.sink()}};
  }};
};

TEST_CASE_METHOD(FreshCache, "a kernel from the disk runs, and still knows its lines", "[compiles]") {
  for (int round = 0; round < 2; ++round) {
    const Device device = open_device();
    const CompiledKernel pick = compile(device, pick_source);
    const Buffer y = device.zeros(Type::I32, {1});
    pick(2, device.upload(count_to(3)), y);
    CHECK(y.read<int>()[0] == 2);
    CHECK_THROWS_WITH(pick(3, device.upload(count_to(3)), y), has_text("test.kir:3") && has_text("y[0] = x[at];"));
    CHECK(log.count("compiled in") == 1);
    CHECK(log.count("loaded from the disk cache") == round);
  }
  CHECK(cache_usage().kernels == 1);
}

TEST_CASE_METHOD(FreshCache, "the key covers the kernel, the options and the driver", "[common]") {
  const Kernel kernel = numbered(1);
  for (const bool is_first : {true, false}) {
    CHECK(has_to_compile(numbered(1)) == is_first);
    CHECK(has_to_compile(numbered(2)) == is_first);
    CHECK(has_to_compile(kernel.unchecked()) == is_first);
    CHECK(has_to_compile(kernel, {}, "2") == is_first);
    CHECK(has_to_compile(kernel, {.arch = "other"}) == is_first);
    CHECK(has_to_compile(kernel, {.via = CompileOptions::Via::Llvm}) == is_first);
    CHECK(has_to_compile(kernel, {.line_info = true}) == is_first);
    CHECK(has_to_compile(kernel, {.unchecked = true}) == is_first);
    CHECK(has_to_compile(kernel, {.link = {{"a", "one"}}}) == is_first);
    CHECK(has_to_compile(kernel, {.link = {{"a", "two"}}}) == is_first);
  }

  // An address is no part of the code on disk, but it is of the code in memory.
  const auto driver = MockDriver::make();
  const Device device = runtime::make_device(driver);
  for (int (*function)() : {+[] { return 1; }, +[] { return 2; }}) {
    CHECK(device.compile(kernel, {.host_functions = {HostFunction::of("f", function)}}));
  }
  CHECK(driver->compiles == 0);
  CHECK(driver->live_executables == 2);
}

TEST_CASE_METHOD(FreshCache, "an entry that cannot be trusted is made again", "[common]") {
  REQUIRE(has_to_compile(numbered(1)));
  const fs::path entry = entries().at(0);
  CHECK(fs::status(entry.parent_path()).permissions() == fs::perms::owner_all);
  CHECK(fs::status(folder.path() / "cache").permissions() == fs::perms::owner_all);
  const std::string whole = runtime::read_file(entry, 1 << 20);

  SECTION("cut short") {
    for (const std::size_t size : {std::size_t{0}, std::size_t{7}, whole.size() - 1}) {
      fs::resize_file(entry, size);
      CHECK(has_to_compile(numbered(1)));
    }
  }
  SECTION("changed") {
    for (std::size_t at = 0; at < whole.size(); at += 37) {
      std::string changed = whole;
      changed[at] ^= 1;
      runtime::replace_file(entry, changed, true);
      CHECK(has_to_compile(numbered(1)));
    }
  }
  SECTION("another kernel's") {
    REQUIRE(has_to_compile(numbered(2)));
    fs::rename(entries().at(entries().at(0) == entry ? 1 : 0), entry);
    CHECK(has_to_compile(numbered(1)));
  }
  SECTION("open to others") {
    fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
    CHECK(has_to_compile(numbered(1)));
  }
  SECTION("refused by the driver") {
    const auto driver = MockDriver::make();
    driver->on_load = [raw = driver.get()](const runtime::Binary&) {
      if (raw->compiles == 0) throw DeviceError("stale");
    };
    CHECK(runtime::make_device(driver).compile(numbered(1)));
    CHECK(driver->compiles == 1);
  }
  CHECK_FALSE(has_to_compile(numbered(1)));
}

TEST_CASE_METHOD(FreshCache, "a folder that cannot be used costs only speed", "[common]") {
  runtime::replace_file(folder.path() / "cache", "a file in the way");
  CHECK(has_to_compile(numbered(1)));
  CHECK(has_to_compile(numbered(1)));
  CHECK(log.count("cannot store") == 2);
  CHECK_FALSE(cache_usage().why_unused.empty());
}

TEST_CASE_METHOD(FreshCache, "the disk cache keeps to its limit, and clears only its own", "[common]") {
  REQUIRE(has_to_compile(numbered(0)));
  const std::int64_t limit = cache_usage().bytes * 8;
  const Configured small([&](Config& config) { config.cache.disk_limit = limit; });
  const fs::path notes = folder.path() / "cache/kernels/notes.txt";
  runtime::replace_file(notes, "the user's own");
  for (int number = 1; number < 30; ++number) {
    for (const fs::path& entry : entries())
      fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::minutes(1));
    CHECK_FALSE(has_to_compile(numbered(0)));
    CHECK(has_to_compile(numbered(number)));
    CHECK(cache_usage().bytes <= limit);
  }
  CHECK(has_to_compile(numbered(1)));
  clear_cache();
  CHECK(entries() == std::vector{notes});
}

TEST_CASE_METHOD(FreshCache, "the cache in memory frees the code of old kernels", "[common]") {
  const Configured small([](Config& config) {
    config.cache.enabled = false;
    config.cache.memory_limit = 1 << 20;
  });
  const auto driver = MockDriver::make();
  const Device device = runtime::make_device(driver);
  const Stream stream = device.create_stream();
  const Buffer x = device.zeros(Type::I32, {1});
  const CompiledKernel held = device.compile(numbered(-1));
  const Kernel favourite = numbered(-2);
  for (int number = 0; number < 200; ++number) {
    stream.launch(device.compile(favourite), x);
    stream.launch(device.compile(numbered(number)), x);
  }
  stream.wait();
  held(x);
  CHECK(driver->compiles == 202);
  CHECK(driver->live_executables <= 17);
}

TEST_CASE_METHOD(FreshCache, "threads compile one kernel once, and two side by side", "[common]") {
  const Configured no_disk([](Config& config) { config.cache.enabled = false; });
  const auto driver = MockDriver::make();
  const Device device = runtime::make_device(driver);
  std::latch both_have_begun(2);
  driver->on_compile = [&](const runtime::Build&, runtime::Binary&) { both_have_begun.arrive_and_wait(); };
  std::vector<std::future<CompiledKernel>> kernels;
  kernels.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    kernels.push_back(std::async(std::launch::async, [&, thread] { return device.compile(numbered(thread % 2)); }));
  }
  for (auto& kernel : kernels) CHECK(kernel.get());
  CHECK(driver->compiles == 2);
}

TEST_CASE_METHOD(FreshCache, "a failed build is not remembered", "[common]") {
  const auto driver = MockDriver::make();
  const Device device = runtime::make_device(driver);
  const Kernel kernel = numbered(1);
  driver->on_compile = [](const runtime::Build&, runtime::Binary&) { throw DeviceError("no"); };
  CHECK_THROWS_AS(device.compile(kernel), DeviceError);
  driver->on_compile = {};
  CHECK_NOTHROW(device.compile(kernel)(device.zeros(Type::I32, {1})));
}

}  // namespace
}  // namespace kernsmith::test
