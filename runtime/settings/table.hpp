#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <kernsmith/config.hpp>

namespace kernsmith::runtime {

/// A value as text. Only sinks have other than one item.
using Items = std::vector<std::string>;

/// Where a value comes from, for messages and for the paths in it.
struct ValueSource {
  Diagnostic place;
  std::filesystem::path folder;  ///< What relative paths start from.
  bool is_trusted = true;

  [[noreturn]] void fail(std::string message) const;
};

/// One row of the table of settings.
struct SettingRule {
  std::string key;
  std::string meaning;
  bool is_list = false;
  std::function<void(Config&, const Items&, const ValueSource&)> read;
  std::function<std::string(const Config&)> show;
};

std::span<const SettingRule> setting_rules();
/// Fails with the nearest key.
const SettingRule& setting_rule(std::string_view key, const ValueSource& source);

/// Applies a TOML file, and gives each key that it set with its place.
std::vector<std::pair<std::string, std::string>> read_config_file(Config& config, const std::filesystem::path& path,
                                                                  bool is_trusted);

/// `$variable/kernsmith`, or else `$HOME/fallback/kernsmith`, or else empty.
std::filesystem::path xdg_folder(const char* variable, const char* fallback);
/// The disk cache's folder, or empty if there is none.
std::filesystem::path cache_folder(const Config& config);

}  // namespace kernsmith::runtime
