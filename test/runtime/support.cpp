#include "support.hpp"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <numeric>

namespace {
thread_local std::size_t allocations = 0;
}

// Sanitizers bring their own, and then nothing is counted.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void* operator new(std::size_t bytes) {
  ++allocations;
  void* memory = std::malloc(bytes == 0 ? 1 : bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace kernsmith::test {

std::size_t allocations_during(const std::function<void()>& work) {
  const std::size_t before = allocations;
  work();
  return allocations - before;
}

Device open_device() {
  const char* name = std::getenv("KERNSMITH_TEST_DEVICE");
  try {
    return Device::open(name != nullptr ? name : "cpu");
  } catch (const DeviceError& error) {
    if (!std::string_view(error.what()).starts_with("there is no")) throw;
    std::cout << "skipped: " << error.what() << '\n';
    std::exit(77);
  }
}

CompiledKernel compile(const Device& device, std::string_view source) {
  return device.compile(Module::parse(source, "test.kir"));
}

std::vector<int> count_to(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "kernsmith-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw FileError(name + ": cannot make it");
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Configured::Configured(const std::function<void(Config&)>& change) {
  Config config = *before_;
  change(config);
  configure(std::move(config));
}

Configured::~Configured() { configure(*before_); }

Sink Lines::sink() {
  return Sink::callback([this](std::string_view line) {
    const std::scoped_lock lock(mutex_);
    lines_.emplace_back(line);
  });
}

std::string Lines::text() const {
  const std::scoped_lock lock(mutex_);
  std::string text;
  for (const std::string& line : lines_) text += line + '\n';
  return text;
}

int Lines::count(std::string_view part) const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(
      std::ranges::count_if(lines_, [&](const std::string& line) { return line.find(part) != std::string::npos; }));
}

std::shared_ptr<MockDriver> MockDriver::make(const std::function<void(DeviceInfo&, runtime::Traits&)>& change) {
  DeviceInfo info = runtime::host_info();
  info.id = info.backend = "mock";
  runtime::Traits traits;
  if (change) change(info, traits);
  return std::make_shared<MockDriver>(info, traits);
}

runtime::Binary MockDriver::compile(const runtime::Build& build) {
  ++compiles;
  runtime::Binary binary{.interface = {.kernel = build.kernel.name(), .variant = build.variant}, .code = "code"};
  if (on_compile) on_compile(build, binary);
  return binary;
}

std::unique_ptr<runtime::Executable> MockDriver::load(runtime::Binary& binary, const runtime::Build& /*build*/) {
  class Code final : public runtime::HostExecutable {
   public:
    explicit Code(MockDriver& driver) : driver_(driver) { ++driver_.live_executables; }
    ~Code() override { --driver_.live_executables; }

    void run(const runtime::Launch& launch, std::atomic<std::int32_t>& /*stop*/) const override {
      if (driver_.on_launch) driver_.on_launch(launch);
    }

   private:
    MockDriver& driver_;
  };
  if (on_load) on_load(binary);
  return std::make_unique<Code>(*this);
}

namespace {

/// No test reads the user's settings or fills their cache.
const TemporaryFolder cache_folder;
[[maybe_unused]] const bool is_configured = [] {
  Config config;
  config.cache.dir = cache_folder.path();
  configure(config);
  return true;
}();

}  // namespace

}  // namespace kernsmith::test
