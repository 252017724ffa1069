#pragma once

#include <cstdint>

#include <kernsmith/type.hpp>

namespace kernsmith::ir {

__extension__ using UInt128 = unsigned __int128;

/// The float nearest to ±magnitude × 2^exponent, rounded once, ties to even.
Scalar round_to_float(Type type, bool negative, UInt128 magnitude, int exponent);

/// Any float, exactly.
double to_double(Scalar value);
/// Rounded once.
Scalar from_double(Type type, double value);

}  // namespace kernsmith::ir
