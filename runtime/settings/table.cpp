#include "runtime/settings/table.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <limits>

#include <fmt/core.h>

#include "ir/spelling.hpp"

namespace kernsmith::runtime {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

std::string joined(const Names& names, std::string_view separator) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : std::string(separator)) + name;
  return text;
}

[[noreturn]] void reject(const std::string& key, std::string_view text, const std::string& wanted,
                         const ValueSource& source, const Names& known = {}) {
  source.fail(fmt::format("{} takes {}, not {}{}", key, wanted, ir::quote(text), ir::did_you_mean(text, known)));
}

struct Unit {
  std::string_view name;
  std::int64_t bytes;
};
constexpr std::array<Unit, 10> units{{{"TiB", std::int64_t{1} << 40},
                                      {"GiB", 1 << 30},
                                      {"MiB", 1 << 20},
                                      {"KiB", 1 << 10},
                                      {"", 1},
                                      {"B", 1},
                                      {"kB", 1000},
                                      {"MB", 1000'000},
                                      {"GB", 1000'000'000},
                                      {"TB", 1000'000'000'000}}};

std::string spell_bytes(std::int64_t bytes) {
  if (bytes == 0) return "0";
  const Unit& unit = *std::ranges::find_if(units, [&](const Unit& each) { return bytes % each.bytes == 0; });
  return fmt::format("{}{}", bytes / unit.bytes, unit.name);
}

/// Takes the digits off the front.
std::optional<std::int64_t> take_number(std::string_view& text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || number < 0) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

constexpr std::int64_t no_most = std::numeric_limits<std::int64_t>::max();

std::int64_t read_bytes(const std::string& key, const std::string& text, const ValueSource& source,
                        std::int64_t most = no_most) {
  std::string_view rest = text;
  const std::optional<std::int64_t> number = take_number(rest);
  if (rest.starts_with(' ')) rest.remove_prefix(1);
  const auto* unit = std::ranges::find(units, rest, &Unit::name);
  if (!number || unit == units.end()) reject(key, text, "a size such as 4096, 64MiB or 2GB", source);
  if (*number > most / unit->bytes) reject(key, text, "at most " + spell_bytes(most), source);
  return *number * unit->bytes;
}

void require_trust(const std::string& key, const char* deed, const ValueSource& source) {
  if (source.is_trusted) return;
  source.fail(
      fmt::format("{} cannot {} in a file that is merely found in the current folder; if you trust the file, name it "
                  "with KERNSMITH_CONFIG or --config",
                  key, deed));
}

fs::path read_path(const std::string& key, std::string_view text, const ValueSource& source) {
  if (text.empty()) return {};
  require_trust(key, "name a path", source);
  const char* home = std::getenv("HOME");
  if (text.starts_with("~/") && home != nullptr) return fs::absolute(fs::path(home) / text.substr(2));
  return fs::absolute(source.folder / text);
}

Sink read_sink(const std::string& key, const std::string& text, const ValueSource& source) {
  constexpr std::string_view prefix = "file:";
  if (text == "stdout") return Sink::standard_output();
  if (text == "stderr") return Sink::standard_error();
  if (!text.starts_with(prefix) || text == prefix) {
    reject(key, text, "stdout, stderr or file:PATH", source, {"stdout", "stderr"});
  }
  return Sink::file(read_path(key, text.substr(prefix.size()), source));
}

std::string spell_sink(const Sink& sink) {
  constexpr const char* kinds[] = {"stdout", "stderr", "file:", "callback"};
  return kinds[static_cast<int>(sink.kind)] + (sink.kind == Sink::Kind::File ? sink.path.string() : "");
}

// Each kind of setting is made from `field`, which gives its place in a Config, const or not.
#define KS_FIELD(path) #path, [](auto& config) -> auto& { return config.path; }

template <class Field>
SettingRule one_of(const std::string& key, Field field, const Names& names, const std::string& meaning) {
  return {key, fmt::format("{}: {}", meaning, joined(names, ", ")), false,
          [=](Config& config, const Items& items, const ValueSource& source) {
            const auto found = std::ranges::find(names, items[0]);
            if (found == names.end()) reject(key, items[0], "one of " + joined(names, ", "), source, names);
            field(config) = static_cast<std::remove_reference_t<decltype(field(config))>>(found - names.begin());
          },
          [=](const Config& config) { return names.at(static_cast<std::size_t>(field(config))); }};
}

template <class Field>
SettingRule size(const std::string& key, Field field, const char* meaning, std::int64_t most = no_most) {
  return {key, meaning, false,
          [=](Config& config, const Items& items, const ValueSource& source) {
            field(config) = read_bytes(key, items[0], source, most);
          },
          [=](const Config& config) { return spell_bytes(field(config)); }};
}

template <class Field>
SettingRule size_or_none(const std::string& key, Field field, const char* meaning) {
  return {key, meaning, false,
          [=](Config& config, const Items& items, const ValueSource& source) {
            field(config) = items[0] == "none" ? std::nullopt : std::optional(read_bytes(key, items[0], source));
          },
          [=](const Config& config) { return field(config) ? spell_bytes(*field(config)) : "none"; }};
}

template <class Field>
SettingRule count(const std::string& key, Field field, const char* meaning, std::int64_t most) {
  return {key, meaning, false,
          [=](Config& config, const Items& items, const ValueSource& source) {
            std::string_view rest = items[0];
            const std::optional<std::int64_t> number = take_number(rest);
            if (!number || !rest.empty() || *number > most) {
              reject(key, items[0], fmt::format("a whole number from 0 to {}", most), source);
            }
            field(config) = *number;
          },
          [=](const Config& config) { return std::to_string(field(config)); }};
}

template <class Field>
SettingRule path(const std::string& key, Field field, const char* meaning) {
  return {key, meaning, false,
          [=](Config& config, const Items& items, const ValueSource& source) {
            field(config) = read_path(key, items[0], source);
          },
          [=](const Config& config) { return field(config).string(); }};
}

template <class Field>
SettingRule sinks(const std::string& key, Field field, const char* meaning = "where those go") {
  return {key, meaning, true,
          [=](Config& config, const Items& items, const ValueSource& source) {
            std::vector<Sink> list;
            list.reserve(items.size());
            for (const std::string& item : items) list.push_back(read_sink(key, item, source));
            field(config) = std::move(list);
          },
          [=](const Config& config) {
            Names names;
            for (const Sink& sink : field(config)) names.push_back(spell_sink(sink));
            return joined(names, ",");
          }};
}

std::vector<SettingRule> make_rules() {
  const Names levels{"disabled", "basic", "full"};
  SettingRule folder = path(KS_FIELD(cache.dir), "the disk cache's folder");
  folder.show = [](const Config& config) { return cache_folder(config).string(); };
  // A low limit deletes files.
  SettingRule disk_limit = size(KS_FIELD(cache.disk_limit), "the most that the disk cache holds");
  disk_limit.read = [key = disk_limit.key, read = disk_limit.read](Config& config, const Items& items,
                                                                   const ValueSource& source) {
    require_trust(key, "be set", source);
    read(config, items, source);
  };
  return {
      one_of(KS_FIELD(cache.enabled), {"false", "true"}, "keep compiled code and tuned choices on disk"),
      folder,
      disk_limit,
      size(KS_FIELD(cache.memory_limit), "the most compiled code that a device keeps for reuse"),
      size_or_none(KS_FIELD(memory.limit), "the most that a device's pool reserves"),
      count(KS_FIELD(cpu.threads), "the cpu device's workers, or 0 for one on each usable core", 4096),
      size(KS_FIELD(print.buffer), "room for what one launch prints", std::int64_t{1} << 30),
      one_of(KS_FIELD(tuning.mode), {"off", "stored", "on"}, "whether launches use choices, and make new ones"),
      count(KS_FIELD(tuning.budget_ms), "the time for tuning one kernel and class of shapes", 86'400'000),
      path(KS_FIELD(tuning.choices), "a file of exported choices to start from"),
      one_of(KS_FIELD(log.streaming.level), levels, "messages on streams"),
      sinks(KS_FIELD(log.streaming.sinks)),
      one_of(KS_FIELD(log.memory.level), levels, "messages on the pool"),
      sinks(KS_FIELD(log.memory.sinks)),
      one_of(KS_FIELD(log.compilation.level), levels, "messages on compiling and the cache"),
      sinks(KS_FIELD(log.compilation.sinks)),
      one_of(KS_FIELD(log.profiling.level), {"disabled", "minimal", "basic", "medium", "full"}, "messages on times"),
      sinks(KS_FIELD(log.profiling.sinks)),
      one_of(KS_FIELD(log.autotune.level), {"disabled", "minimal", "full"}, "messages on tuning"),
      sinks(KS_FIELD(log.autotune.sinks)),
      sinks(KS_FIELD(log.decisions.sinks), "where the tuner's decisions go, as lines of JSON"),
  };
}

#undef KS_FIELD

}  // namespace

void ValueSource::fail(std::string message) const {
  Diagnostic diagnostic = place;
  diagnostic.message = std::move(message);
  throw ConfigError({std::move(diagnostic)});
}

std::span<const SettingRule> setting_rules() {
  static const auto& rules = *new std::vector(make_rules());  // Never destroyed: devices may close at exit.
  return rules;
}

const SettingRule& setting_rule(std::string_view key, const ValueSource& source) {
  Names keys;
  for (const SettingRule& rule : setting_rules()) {
    if (rule.key == key) return rule;
    keys.push_back(rule.key);
  }
  std::string hint = ir::did_you_mean(key, keys);
  // The right word in the wrong section, or a section alone.
  const std::string last = "." + std::string(key.substr(key.rfind('.') + 1));
  for (const std::string& known : keys) {
    const bool related = known.starts_with(std::string(key) + '.') || known.ends_with(last);
    if (hint.empty() && related) hint = fmt::format("; did you mean '{}'?", known);
  }
  source.fail(
      fmt::format("there is no setting {}{}", ir::quote(key), hint.empty() ? "; `kernsmith config` lists them" : hint));
}

fs::path xdg_folder(const char* variable, const char* fallback) {
  // The XDG specification ignores a relative path.
  const char* base = std::getenv(variable);
  if (base != nullptr && base[0] == '/') return fs::path(base) / "kernsmith";
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] == '/' ? fs::path(home) / fallback / "kernsmith" : fs::path();
}

fs::path cache_folder(const Config& config) {
  return config.cache.dir.empty() ? xdg_folder("XDG_CACHE_HOME", ".cache") : config.cache.dir;
}

}  // namespace kernsmith::runtime
