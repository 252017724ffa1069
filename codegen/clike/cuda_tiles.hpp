#pragma once

#include "codegen/clike/dialect.hpp"

namespace kernsmith::codegen {

/// TileMultiply, StoreAsync and AwaitCopies in CUDA C++. Each also works before sm_80, which lacks its instruction.
Spelling cuda_tile_operation(const ir::Function& function, const ir::Inst& inst);

}  // namespace kernsmith::codegen
