#pragma once

#include <optional>
#include <span>
#include <vector>

#include <llvm/IR/IRBuilder.h>

#include "codegen/cpu/features.hpp"
#include "ir/typed/function.hpp"

namespace kernsmith::codegen::cpu {

using llvm::Value;

/// A value in each lane of one part, in the cheapest form that says it.
///
/// Without a vector, lane k holds `base + offset + k × stride`, where a null base or stride is 0. Integers of 32 and 64
/// bits are then held as i64, so that addresses need no widening, and only those have an offset or a stride.
struct Lanes {
  Value* vector = nullptr;
  Value* base = nullptr;
  std::int64_t offset = 0;
  Value* stride = nullptr;
  int base_zeros = 0;    ///< Low bits of `base` that are surely zero.
  bool is_exact = true;  ///< The i64 is the value itself, and not only right in its low bits.
  /// Beside a vector of 32-bit integers: constants such that lane k is also `base + offset + pattern[k]`.
  Value* pattern = nullptr;

  [[nodiscard]] bool is_same() const { return vector == nullptr && stride == nullptr; }
  [[nodiscard]] std::optional<std::int64_t> constant_stride() const;
};

/// Whether the type's scalars are held as i64.
constexpr bool is_index(Type type) { return is_integer(type) && size_of(type) >= 4; }

/// Arithmetic on Lanes and on masks.
///
/// A vector of bools is a mask: all ones or all zeros in each lane, as wide as the processor's own comparisons give.
/// LLVM would keep a vector of i1 in 16-bit lanes between blocks, and repack it at each use.
class Simd {
 public:
  Simd(llvm::IRBuilderBase& builder, int lanes, const Features& features)
      : b(builder), lanes(lanes), features(features) {}

  llvm::IRBuilderBase& b;
  const int lanes;
  const Features& features;

  [[nodiscard]] llvm::Type* scalar_type(Type type) const;
  [[nodiscard]] llvm::FixedVectorType* vector_type(Type type) const;

  Lanes same(Value* scalar, Type type);
  /// The first lane's value, in its own type or as held.
  Value* scalar(const Lanes& value, Type type);
  Value* first(const Lanes& value);
  Value* vector(const Lanes& value, Type type);

  /// Any arithmetic operation of lowered IR. Lanes outside the mask may hold anything, and must not trap.
  Lanes arithmetic(const ir::Function& function, const ir::Inst& inst, std::span<const Lanes> operands, Value* mask);

  [[nodiscard]] Value* all_lanes() const { return llvm::Constant::getAllOnesValue(vector_type(Type::Bool)); }
  [[nodiscard]] Value* no_lanes() const { return llvm::Constant::getNullValue(vector_type(Type::Bool)); }
  static bool is_full(Value* mask);
  static bool is_empty(Value* mask);
  Value* mask_of(Value* bits) { return b.CreateSExt(bits, vector_type(Type::Bool)); }
  /// As a vector of i1, and as one integer with a bit for each lane.
  Value* bits(Value* mask);
  Value* packed(Value* mask) { return b.CreateBitCast(bits(mask), b.getIntNTy(lanes)); }
  Value* both(Value* first, Value* second);
  Value* either(Value* first, Value* second);
  Value* any(Value* mask) { return b.CreateIsNotNull(packed(mask)); }
  Value* all(Value* mask) { return b.CreateICmpEQ(packed(mask), llvm::Constant::getAllOnesValue(b.getIntNTy(lanes))); }
  Value* blend(Value* mask, Value* if_set, Value* otherwise);

  /// Each lane's number, if the vector is a constant.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> constants(Value* vector) const;

  /// How far each lane lies from `base + offset`, if those are small constants.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> distances(const Lanes& value) const;

 private:
  static constexpr std::int64_t furthest_in_pattern = 1 << 16;

  void find_pattern(const ir::Inst& inst, std::span<const Lanes> operands, Lanes& result);
  Value* bitwise(const ir::Inst& inst, const Lanes& x, const Lanes& y);
  std::optional<Lanes> linear(const ir::Function& function, const ir::Inst& inst, std::span<const Lanes> operands);
  Lanes sum(const Lanes& x, const Lanes& y, bool no_wrap);
  Lanes scaled(const Lanes& x, const Lanes& factor, bool no_wrap);
  std::optional<Lanes> aligned_bits(const ir::Inst& inst, const Lanes& x, const Lanes& y);
  Value* on_vectors(const ir::Function& function, const ir::Inst& inst, std::span<const Lanes> operands, Value* mask);
  Value* divide(const ir::Function& function, const ir::Inst& inst, Value* x, Value* y, bool y_is_same, Value* mask);
  Value* approximate_rsqrt(Value* x);
  Value* steps(llvm::Type* element, std::int64_t start, std::int64_t step) const;
};

}  // namespace kernsmith::codegen::cpu
