#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string_view>

#include <kernsmith/config.hpp>

namespace kernsmith {

namespace runtime {
struct LogState;
}

enum class Channel : std::uint8_t { Streaming, Memory, Compilation, Profiling, Autotune };

/// Five channels, each with its own level and sinks, and sinks for the tuner's decisions. Cheap to copy, and safe to
/// share between threads.
class Logger {
 public:
  /// The one that the library writes to. It follows `configuration()`, also when that changes.
  Logger() = default;
  /// One apart from the library's. Throws FileError if a log file cannot be opened.
  explicit Logger(Config config);

  [[nodiscard]] std::shared_ptr<const Config> config() const;

  [[nodiscard]] LogLevel streaming_level() const { return LogLevel{level(Channel::Streaming)}; }
  [[nodiscard]] LogLevel memory_level() const { return LogLevel{level(Channel::Memory)}; }
  [[nodiscard]] LogLevel compilation_level() const { return LogLevel{level(Channel::Compilation)}; }
  [[nodiscard]] ProfilingLevel profiling_level() const { return ProfilingLevel{level(Channel::Profiling)}; }
  [[nodiscard]] AutotuneLevel autotune_level() const { return AutotuneLevel{level(Channel::Autotune)}; }
  [[nodiscard]] bool is_enabled(Channel channel) const { return level(channel) != 0; }
  [[nodiscard]] bool has_decision_sinks() const;

  /// Does nothing if the channel is disabled.
  void write(Channel channel, std::string_view message) const;
  /// Does not even make the message if the channel is disabled.
  template <std::invocable Make>
  void write(Channel channel, Make&& make_message) const {
    if (is_enabled(channel)) write(channel, std::string_view(make_message()));
  }
  /// Writes the line as it is, whatever the level of the autotune channel.
  void write_decision(std::string_view json) const;

 private:
  [[nodiscard]] std::uint8_t level(Channel channel) const;
  [[nodiscard]] std::shared_ptr<const runtime::LogState> state() const;

  std::shared_ptr<const runtime::LogState> own_;
};

/// Prints the levels and sinks, as `Logger{streaming: disabled [stderr], ..., decisions: []}`.
std::ostream& operator<<(std::ostream& out, const Logger& logger);

}  // namespace kernsmith
