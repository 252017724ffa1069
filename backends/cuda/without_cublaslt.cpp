// For a build that lacks cublasLt.h.

#include "backends/cuda/cublaslt.hpp"

namespace kernsmith::cuda {

std::vector<LtPlan> cublaslt_plans(const LtProduct& /*product*/) { return {}; }

}  // namespace kernsmith::cuda
