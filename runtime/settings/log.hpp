#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include <fmt/core.h>

#include <kernsmith/logger.hpp>

/// The library's own messages. A channel that is below the level costs one load, and formats nothing.
namespace kernsmith::runtime {

/// Of each Channel in `configuration()`, once that has been called.
extern std::array<std::atomic<std::uint8_t>, 5> log_levels;

template <class Level>
bool logs(Channel channel, Level level) {
  return log_levels[static_cast<std::size_t>(channel)].load(std::memory_order_relaxed) >=
         static_cast<std::uint8_t>(level);
}

void write_log(Channel channel, fmt::string_view format, fmt::format_args arguments);

template <class Level, class... Arguments>
void log(Channel channel, Level level, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  if (logs(channel, level)) write_log(channel, format, fmt::make_format_args(arguments...));
}

}  // namespace kernsmith::runtime
