#pragma once

#include "runtime/driver.hpp"

namespace kernsmith::cuda {

runtime::Backend backend();

}  // namespace kernsmith::cuda
