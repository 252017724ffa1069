#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace kernsmith::runtime {

/// Throws FileError, also for a file of more than `most_bytes`.
std::string read_file(const std::filesystem::path& path, std::size_t most_bytes);

/// The same, but it also refuses a file that another user owns or could have written.
std::string read_private_file(const std::filesystem::path& path, std::size_t most_bytes);

/// Readers see the old file or the whole new one, even if the process is killed. Throws FileError.
void replace_file(const std::filesystem::path& path, std::string_view contents, bool is_private = false);

/// What the name of a file ends in until `replace_file` has written all of it.
inline constexpr std::string_view unfinished_suffix = ".part";

}  // namespace kernsmith::runtime
