#include <iostream>

#include <fmt/core.h>

#include <kernsmith/config.hpp>

#include "tools/cli/command.hpp"
#include "tools/cli/json.hpp"

namespace kernsmith::cli {
namespace {

class ShowConfig : public Command {
 public:
  void declare(Options& options) override {
    options.describe("Show each setting, and where it came from",
                     {"kernsmith config --verbose", "KERNSMITH_TUNING_MODE=off kernsmith config"});
    options.flag("-v,--verbose", verbose_, "Also say what each setting means");
    options.flag("--json", json_, "Print one JSON object");
  }

  int run() override {
    const std::vector<Setting> settings = configuration()->settings();
    if (json_) {
      Json all;
      for (const Setting& each : settings) all[each.key] = {{"value", each.value}, {"origin", each.origin}};
      std::cout << json_text(all, 2) << '\n';
      return 0;
    }
    std::size_t width = 0;
    for (const Setting& each : settings) width = std::max(width, each.value.size());
    for (const Setting& each : settings) {
      std::cout << fmt::format("{:<22} {:<{}}  {}\n", each.key, each.value.empty() ? "-" : each.value, width,
                               each.origin);
      if (verbose_) std::cout << "    " << each.meaning << '\n';
    }
    return 0;
  }

 private:
  bool verbose_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_config_command() { return std::make_unique<ShowConfig>(); }

}  // namespace kernsmith::cli
