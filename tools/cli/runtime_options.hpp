#pragma once

#include <optional>
#include <string>
#include <vector>

#include <kernsmith/profiler.hpp>

#include "tools/cli/options.hpp"

namespace kernsmith::cli {

/// The settings, logs and profiles that every command which uses the runtime takes.
class RuntimeOptions {
 public:
  void declare(Options& options);

  /// Before the command: configures the process, and starts the profiler.
  void start();
  /// After it has succeeded.
  void finish() const;

 private:
  std::string file_;
  std::vector<std::string> settings_;
  std::vector<std::string> logs_;
  bool no_cache_ = false;
  bool no_tune_ = false;
  bool profile_ = false;
  std::string trace_;
  std::optional<Profiler> profiler_;
};

}  // namespace kernsmith::cli
