#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kernsmith::ir {

/// The known name that `name` is most likely a slip for, or empty if none is near.
std::string nearest_name(std::string_view name, const std::vector<std::string>& known);

/// "; did you mean 'x'?" for that name, or empty.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& known);

/// The text between two `mark`s, with backslash escapes for the mark, the backslash and control characters.
std::string quote(std::string_view text, char mark = '\'');

}  // namespace kernsmith::ir
