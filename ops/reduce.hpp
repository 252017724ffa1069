#pragma once

#include "ops/launcher.hpp"

namespace kernsmith::ops {

/// The sum of each `piece` elements of each row of `x`, in the order that one warp takes. They are added as `partial`,
/// and given as `result`.
Buffer sum_pieces(const Launcher& launcher, const Buffer& x, std::int64_t piece, Type partial, Type result);

}  // namespace kernsmith::ops
