#pragma once

#include "codegen/clike/dialect.hpp"

namespace kernsmith::codegen {

/// TileMultiply, a plain Load, StoreAsync and AwaitCopies in CUDA C++. Each also works before sm_80, in another way.
Spelling cuda_tile_operation(const ir::Function& function, const ir::Inst& inst);

}  // namespace kernsmith::codegen
