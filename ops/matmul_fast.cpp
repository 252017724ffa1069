#include "ops/matmul.hpp"

namespace kernsmith::ops {

std::vector<Route> fast_routes(const Launcher& /*launcher*/, const Product& /*product*/) { return {}; }

}  // namespace kernsmith::ops
