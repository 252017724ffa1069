#include <algorithm>

#include <fmt/core.h>
#include <toml++/toml.h>

#include "runtime/files.hpp"
#include "runtime/settings/table.hpp"

namespace kernsmith::runtime {
namespace {

class ConfigFile {
 public:
  ConfigFile(Config& config, const std::filesystem::path& path, bool is_trusted)
      : config_(config), path_(path), text_(read_file(path, most_bytes)), is_trusted_(is_trusted) {
    if (text_.starts_with("\xEF\xBB\xBF")) text_.erase(0, 3);
  }

  std::vector<std::pair<std::string, std::string>> apply() {
    if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
      source_at({}).fail("the file is UTF-16; save it as UTF-8");
    }
    try {
      apply(toml::parse(text_), "");
    } catch (const toml::parse_error& error) {
      source_at(error.source().begin).fail(std::string(error.description()));
    }
    return std::move(origins_);
  }

 private:
  /// Small enough that the parser's recursion over a dotted key cannot exhaust the stack.
  static constexpr std::size_t most_bytes = std::size_t{16} << 10;
  /// More than any setting's name has.
  static constexpr int most_dots = 8;

  void apply(const toml::table& table, const std::string& prefix) {
    for (const auto& [name, node] : table) {
      const std::string key = prefix + std::string(name.str());
      if (node.is_table() && std::ranges::count(key, '.') < most_dots &&
          (!node.as_table()->empty() || is_section(key))) {
        apply(*node.as_table(), key + '.');
        continue;
      }
      const SettingRule& rule = setting_rule(key, source_at(name.source().begin));
      const ValueSource source = source_at(node.source().begin);
      Items items;
      if (rule.is_list && node.is_array()) {
        for (const toml::node& item : *node.as_array()) items.push_back(text_of(key, item));
      } else {
        items.push_back(text_of(key, node));
      }
      rule.read(config_, items, source);
      origins_.emplace_back(key, fmt::format("{}:{}", path_.string(), source.place.location.line));
    }
  }

  static bool is_section(const std::string& key) {
    for (const SettingRule& rule : setting_rules()) {
      if (rule.key.starts_with(key + '.')) return true;
    }
    return false;
  }

  [[nodiscard]] std::string text_of(const std::string& key, const toml::node& node) const {
    if (node.is_string()) return node.as_string()->get();
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
    source_at(node.source().begin).fail(key + " takes a string, a whole number, true or false here");
  }

  [[nodiscard]] ValueSource source_at(toml::source_position position) const {
    std::string_view line = position.line == 0 ? std::string_view() : text_;
    for (std::uint32_t number = 1; number < position.line; ++number) {
      line.remove_prefix(std::min(line.find('\n'), line.size() - 1) + 1);
    }
    return {.place = {.location = {path_.string(), position.line, position.column},
                      .source_line = std::string(line.substr(0, line.find_first_of("\r\n")))},
            .folder = path_.parent_path(),
            .is_trusted = is_trusted_};
  }

  Config& config_;
  const std::filesystem::path& path_;
  std::string text_;
  bool is_trusted_;
  std::vector<std::pair<std::string, std::string>> origins_;
};

}  // namespace

std::vector<std::pair<std::string, std::string>> read_config_file(Config& config, const std::filesystem::path& path,
                                                                  bool is_trusted) {
  return ConfigFile(config, path, is_trusted).apply();
}

}  // namespace kernsmith::runtime
