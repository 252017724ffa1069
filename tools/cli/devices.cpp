#include <iostream>

#include <fmt/core.h>

#include <kernsmith/device.hpp>

#include "tools/cli/command.hpp"
#include "tools/cli/json.hpp"

namespace kernsmith::cli {
namespace {

Json limits_of(const DeviceInfo& device) {
  return {{"compute_units", device.compute_units},
          {"memory_bytes", device.memory_bytes},
          {"max_buffer_bytes", device.max_buffer_bytes},
          {"max_shared_bytes", device.max_shared_bytes},
          {"max_private_bytes", device.max_private_bytes},
          {"max_block_threads", device.max_block_threads},
          {"max_block", device.max_block},
          {"has_f64", device.has_f64},
          {"has_exact_f32", device.has_exact_f32},
          {"has_64_bit_atomics", device.has_64_bit_atomics}};
}

class Devices : public Command {
 public:
  void declare(Options& options) override {
    options.describe("List the devices that can run kernels", {"kernsmith devices --verbose"});
    options.flag("-v,--verbose", verbose_, "Show all that each driver tells, and why a back end is missing");
    options.flag("--json", json_, "Print one JSON object");
  }

  int run() override {
    const std::vector<BackendInfo> backends = list_backends();
    if (json_) {
      print_json(backends);
    } else {
      print_text(backends);
    }
    return 0;
  }

 private:
  void print_text(const std::vector<BackendInfo>& backends) const {
    for (const BackendInfo& backend : backends) {
      if (verbose_ && backend.devices.empty())
        std::cout << fmt::format("{:<10} none: {}\n", backend.name, backend.why_missing);
      for (const DeviceInfo& device : backend.devices) {
        std::cout << fmt::format("{:<10} {}\n", device.id, device.name);
        if (!verbose_) continue;
        const Json limits = limits_of(device);
        for (const auto& limit : limits.items())
          std::cout << fmt::format("  {:<32} {}\n", limit.key(), limit.value().dump());
        for (const auto& [label, value] : device.details) std::cout << fmt::format("  {:<32} {}\n", label, value);
      }
    }
  }

  void print_json(const std::vector<BackendInfo>& backends) const {
    Json all = {{"devices", Json::array()}, {"missing", Json::object()}};
    for (const BackendInfo& backend : backends) {
      if (backend.devices.empty()) all["missing"][backend.name] = backend.why_missing;
      for (const DeviceInfo& device : backend.devices) {
        Json entry = {{"id", device.id}, {"backend", device.backend}, {"name", device.name}};
        entry.update(limits_of(device));
        if (verbose_) {
          for (const auto& [label, value] : device.details) entry["details"][label] = value;
        }
        all["devices"].push_back(std::move(entry));
      }
    }
    std::cout << json_text(all, 2) << '\n';
  }

  bool verbose_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_devices_command() { return std::make_unique<Devices>(); }

}  // namespace kernsmith::cli
