#pragma once

#include <array>
#include <cstdint>

#include "program.hpp"

namespace ptx {

/// An instruction's source operands, as they lie in their registers.
using Values = std::array<std::uint64_t, 10>;

/// The result of an instruction from Add to Cvt. `carry` is the thread's carry flag.
std::uint64_t compute(const Instruction& inst, const Values& in, bool& carry);

/// What `atom`, `red` or `redux` makes of two values.
std::uint64_t combine(const Instruction& inst, std::uint64_t a, std::uint64_t b, bool flush_denormals);

/// The parts of `compute` that are about floats. `type` is one float's, never a pair's.
std::uint64_t compute_float(const Instruction& inst, Type type, const Values& in);
std::uint64_t convert(const Instruction& inst, Type to, std::uint64_t value);
/// Exactly, but with denormals flushed if the instruction says so.
long double read_float(const Instruction& inst, Type type, std::uint64_t bits);

}  // namespace ptx
