#pragma once

#include "runtime/driver.hpp"

namespace kernsmith::opencl {

/// The devices of every platform that the ICD loader finds, numbered in its order.
runtime::Backend backend();

}  // namespace kernsmith::opencl
