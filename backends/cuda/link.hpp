#pragma once

#include <memory>
#include <span>
#include <string_view>

#include <kernsmith/cuda.hpp>

#include "backends/cuda/context.hpp"

namespace kernsmith::cuda {

struct LinkRequest {
  std::string_view ptx;
  std::span<const ir::Interface> kernels;  ///< In that PTX, to tell which line calls a function that is missing.
  const CompileOptions& options;
  Architecture arch;
};

/// By the driver, if there is a context and it can read the PTX; else by nvJitLink.
CubinResult link(const LinkRequest& request, const std::shared_ptr<const Context>& context);

}  // namespace kernsmith::cuda
