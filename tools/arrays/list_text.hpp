#pragma once

#include <iosfwd>
#include <string_view>

#include "tools/arrays/array.hpp"

namespace kernsmith::tools {

/// Reads `[[1, 2], [3, 4]]`, whose numbers are literals of `type`. An item may also be a range, `0..8`, or
/// `repeat(items, count)`. An empty list gets as many axes as `rank` asks for. Throws ArgumentError with the cause.
Array parse_list(std::string_view text, Type type, std::size_t rank);

/// Writes what parse_list reads. If `abridge` is set, a long array shows only the ends of each axis.
void write_list(std::ostream& out, const Array& array, bool abridge);

}  // namespace kernsmith::tools
