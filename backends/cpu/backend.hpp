#pragma once

#include "runtime/driver.hpp"

namespace kernsmith::cpu {

/// The device that runs vectorised code on this machine's own cores. It needs no driver.
runtime::Backend backend();

}  // namespace kernsmith::cpu
