// The further ways to multiply matrices on CUDA: those that cuBLASLt suggests.

#include <fmt/core.h>

#include "backends/cuda/cublaslt.hpp"
#include "ops/matmul.hpp"
#include "runtime/settings/log.hpp"

namespace kernsmith::ops {
namespace {

cuda::LtProduct for_cublaslt(const Product& p) {
  return {p.a, p.b, p.bias, p.c, p.transpose_a, p.transpose_b, static_cast<cuda::LtProduct::Activation>(p.activation)};
}

void run_cublaslt(const cuda::LtPlan& plan, const Launcher& launcher, const Product& product) {
  const Type type = product.c.type();
  const Buffer workspace = launcher.allocate(Type::U8, {plan.workspace_bytes});
  const auto flat = [&](const Buffer& buffer) {
    return buffer ? buffer.reshape({buffer.element_count()}) : launcher.nothing(type);
  };
  const auto tell_runtime = [&] {
    launcher.launch("foreign_work", "foreign_work", {{"T", type}},
                    {flat(product.a), flat(product.b), flat(product.bias), flat(product.c), workspace});
  };
  if (!launcher.stream()) tell_runtime();
  plan.run(for_cublaslt(product), workspace, launcher.stream());
  if (launcher.stream()) tell_runtime();
}

}  // namespace

std::vector<Route> fast_routes(const Launcher& launcher, const Product& product) {
  if (launcher.device().info().backend != "cuda") return {};
  std::vector<Route> routes;
  try {
    for (const cuda::LtPlan& plan : cuda::cublaslt_plans(for_cublaslt(product))) {
      routes.push_back({fmt::format("cuBLASLt's choice {}", routes.size() + 1), std::bind_front(run_cublaslt, plan)});
    }
  } catch (const DeviceError& error) {
    if (error.is_sticky()) throw;
    runtime::log(Channel::Autotune, AutotuneLevel::Minimal, "cuBLASLt is left out: {}", error.what());
  }
  return routes;
}

}  // namespace kernsmith::ops
