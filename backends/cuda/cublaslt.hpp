#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <kernsmith/device.hpp>

namespace kernsmith::cuda {

/// `c = activation(a x b + bias)`. The buffers are contiguous, row-major and not empty, and have one float type. The
/// matrices have three axes, of which the first is the batch; an operand with one batch serves all.
struct LtProduct {
  enum class Activation : std::uint8_t { None, Relu, Gelu };

  Buffer a;
  Buffer b;
  Buffer bias;  ///< May be an empty handle.
  Buffer c;
  bool transpose_a = false;
  bool transpose_b = false;
  Activation activation = Activation::None;
};

/// One of cuBLASLt's algorithms, for products with the same shapes, options and alignment. Threads may share it.
struct LtPlan {
  std::int64_t workspace_bytes = 0;
  /// With no stream, it waits for the end. The runtime does not see this work, so the caller keeps the buffers alive.
  /// Throws CublasLtError.
  std::function<void(const LtProduct& product, const Buffer& workspace, const std::optional<Stream>& stream)> run;
};

/// What its heuristic suggests, best first. None if the library is missing, or cannot do such a product.
std::vector<LtPlan> cublaslt_plans(const LtProduct& product);

}  // namespace kernsmith::cuda
