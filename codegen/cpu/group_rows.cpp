// In `for k in 0..K { sum += a[thread, k] ... }` each lane walks along a row of its own, so every step would be a
// gather, often of lines that fight over one set of the cache. Instead, once in as many steps as there are lanes, a
// vector is loaded from each row and the square is transposed.

#include "codegen/cpu/group.hpp"

namespace kernsmith::codegen::cpu {

using namespace ir;

namespace {

/// Each round swaps one bit of the row's number with the same bit of the lane's.
void transpose(llvm::IRBuilderBase& b, llvm::SmallVectorImpl<Value*>& rows) {
  const auto lanes = static_cast<int>(rows.size());
  for (int bit = 1; bit < lanes; bit *= 2) {
    std::vector<int> low(lanes);
    std::vector<int> high(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      low[lane] = (lane & bit) == 0 ? lane : lanes + lane - bit;
      high[lane] = low[lane] + bit;
    }
    for (int row = 0; row < lanes; ++row) {
      if ((row & bit) != 0) continue;
      Value* first = rows[row];
      rows[row] = b.CreateShuffleVector(first, rows[row + bit], low);
      rows[row + bit] = b.CreateShuffleVector(first, rows[row + bit], high);
    }
  }
}

}  // namespace

Value* Group::load_along_rows(const Access& access, Id loop) {
  const auto wide = [&](Id id) { return simd_.first(simd_.same(scalar(id), function_[id].type)); };
  Value* lanes = b_.getInt64(simd_.lanes);
  Value* first = wide(function_[loop].args[0]);
  Value* limit = wide(function_[loop].args[1]);
  Value* counter = simd_.first(at(loop, 0));
  llvm::FixedVectorType* whole = simd_.vector_type(access.inst.type);
  Value* result = frame_.cell(whole);

  Value* is_long = b_.CreateICmpSGE(b_.CreateSub(limit, first), lanes);
  frame_.when(is_long, [&] {
    Value* square = frame_.reserve(static_cast<std::int64_t>(size_of(access.inst.type)) * simd_.lanes * simd_.lanes);
    Value* step = b_.CreateAnd(b_.CreateSub(counter, first), simd_.lanes - 1);
    // The last square overlaps the one before it, so that nothing past the loop's end is read.
    Value* past_end = b_.CreateSub(b_.CreateAdd(b_.CreateSub(counter, step), lanes), limit);
    Value* back = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, past_end, b_.getInt64(0));
    frame_.when(b_.CreateIsNull(step), [&] {
      llvm::SmallVector<Value*, 16> rows = lane_addresses(access, access.index.vector);
      for (Value*& row : rows)
        row = b_.CreateAlignedLoad(whole, b_.CreateGEP(access.element, row, b_.CreateNeg(back)), llvm::Align(1));
      transpose(b_, rows);
      for (int i = 0; i < simd_.lanes; ++i) b_.CreateStore(rows[i], b_.CreateConstGEP1_64(whole, square, i));
    });
    b_.CreateStore(b_.CreateLoad(whole, b_.CreateGEP(whole, square, b_.CreateAdd(step, back))), result);
  });
  const bool was_rare = std::exchange(frame_.is_rare, true);
  frame_.when(b_.CreateNot(is_long), [&] { b_.CreateStore(gather(access), result); });
  frame_.is_rare = was_rare;
  return b_.CreateLoad(whole, result);
}

}  // namespace kernsmith::codegen::cpu
