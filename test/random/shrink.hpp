#pragma once

#include <chrono>
#include <functional>

#include "program.hpp"

namespace kernsmith::fuzz {

/// Makes the kernel, its launch and its values simpler, one step at a time, and keeps each step after which it
/// `still_fails`. A step may break the kernel, so `still_fails` must check that too.
Program shrink(Program program, const std::function<bool(const Program&)>& still_fails, std::chrono::seconds patience);

}  // namespace kernsmith::fuzz
