#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <kernsmith/config.hpp>
#include <kernsmith/device.hpp>

#include "runtime/host.hpp"
#include "support/catch.hpp"

namespace kernsmith::test {

/// The one that KERNSMITH_TEST_DEVICE names, or `cpu`.
Device open_device();

CompiledKernel compile(const Device& device, std::string_view source);

/// 0, 1, 2 and so on.
std::vector<int> count_to(int count);

/// `x[i] = x[i] * scale + offset`
inline constexpr std::string_view affine_source = R"(
  kernel affine(scale: i32, offset: i32, x: inout i32[N]) block(32) threads(N) {
    if global_idx.x < N { x[global_idx.x] = x[global_idx.x] * scale + offset; }
  })";

/// `y[0] = x[at]`, on line 3.
inline constexpr std::string_view pick_source = R"(
  kernel pick(at: i32, x: in i32[N], y: out i32[1]) block(1) grid(1) {
    y[0] = x[at];
  })";

/// A new folder, which goes with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Changes the process's configuration while it lives.
class Configured {
 public:
  explicit Configured(const std::function<void(Config&)>& change);
  Configured(const Configured&) = delete;
  Configured& operator=(const Configured&) = delete;
  ~Configured();

 private:
  std::shared_ptr<const Config> before_ = configuration();
};

/// Collects what a sink is given.
class Lines {
 public:
  Sink sink();
  [[nodiscard]] std::string text() const;
  /// The lines that hold `part`.
  [[nodiscard]] int count(std::string_view part) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
};

/// A host device whose kernels do nothing but what the test says, for what no real device does on request.
class MockDriver final : public runtime::HostDriver {
 public:
  static std::shared_ptr<MockDriver> make(const std::function<void(DeviceInfo&, runtime::Traits&)>& change = {});
  using HostDriver::HostDriver;

  [[nodiscard]] std::string fingerprint(const CompileOptions& /*options*/) const override { return version; }
  runtime::Binary compile(const runtime::Build& build) override;
  std::unique_ptr<runtime::Executable> load(runtime::Binary& binary, const runtime::Build& build) override;

  std::string version = "1";
  std::function<void(const runtime::Build&, runtime::Binary&)> on_compile;
  std::function<void(const runtime::Binary&)> on_load;
  std::function<void(const runtime::Launch&)> on_launch;
  std::atomic<int> compiles = 0;
  std::atomic<int> live_executables = 0;
};

/// The calls of `operator new` that this thread makes during the work.
std::size_t allocations_during(const std::function<void()>& work);

}  // namespace kernsmith::test
