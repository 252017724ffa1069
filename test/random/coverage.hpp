#pragma once

#include <cstdint>
#include <iosfwd>

namespace kernsmith::fuzz {

/// Whether the kernels of these seeds hold every operation on every type that it takes, every conversion, every kind of
/// statement and every builtin. Lists what they lack.
bool check_coverage(std::int64_t first, std::int64_t count, std::ostream& out);

}  // namespace kernsmith::fuzz
