// Accesses that have Neighbours. Where each lane walks along a row of its own, say, every step would be a gather, often
// of lines that fight over one set of the cache. Instead a piece is loaded from each row, and the pieces are
// transposed.

#include <algorithm>
#include <bit>

#include <llvm/Analysis/VectorUtils.h>

#include "codegen/cpu/group.hpp"

namespace kernsmith::codegen::cpu {

using namespace ir;

namespace {

/// Transposes each square that the rows make side by side. Each round swaps one bit of the row's number with the same
/// bit of the lane's.
void transpose(Simd& simd, llvm::SmallVectorImpl<Value*>& rows) {
  const auto count = static_cast<int>(rows.size());
  for (int bit = 1; bit < count; bit *= 2) {
    std::vector<int> low(simd.lanes);
    std::vector<int> high(simd.lanes);
    for (int lane = 0; lane < simd.lanes; ++lane) {
      low[lane] = (lane & bit) == 0 ? lane : simd.lanes + lane - bit;
      high[lane] = low[lane] + bit;
    }
    for (int row = 0; row < count; ++row) {
      if ((row & bit) != 0) continue;
      Value* first = rows[row];
      rows[row] = simd.b.CreateShuffleVector(first, rows[row + bit], low);
      rows[row + bit] = simd.b.CreateShuffleVector(first, rows[row + bit], high);
    }
  }
}

}  // namespace

/// The longest records for which shuffles of whole vectors are cheaper than pieces. AVX-512 can pick from two at once.
std::size_t Group::most_interleaved() const { return simd_.features.has_mask_registers ? 4 : 3; }

/// Whether all lanes are active, and nothing cheaper than going lane by lane is known.
bool Group::lies_apart(const Access& access, std::size_t piece) {
  return Simd::is_full(access.mask) && simd_.lanes >= 4 && !frame_.is_rare && !access.index.is_same() &&
         !plan_.may_live_in_registers[access.inst.target] && access.index.constant_stride() != 1 &&
         (access.inst.op == Op::Store || piece > most_interleaved() || windows(access).empty());
}

Group::Access Group::shifted(Access access, Value* by) {
  access.memory = b_.CreateGEP(access.element, access.memory, by);
  return access;
}

Group::Vectors Group::load_pieces(const Access& access, int length) {
  const auto addresses = lane_addresses(access, access.index.vector);
  Vectors all;
  for (int done = 0; done < length;) {
    const int count = std::min<int>(simd_.lanes, std::bit_floor<unsigned>(length - done));
    Vectors rows;
    for (int row = 0; row < count; ++row) {
      Vectors pieces;
      for (int lane = row; lane < simd_.lanes; lane += count) {
        pieces.push_back(b_.CreateAlignedLoad(llvm::FixedVectorType::get(access.element, count),
                                              b_.CreateConstGEP1_64(access.element, addresses[lane], done), unaligned));
      }
      rows.push_back(pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(b_, pieces));
    }
    transpose(simd_, rows);
    all.append(rows);
    done += count;
  }
  return all;
}

void Group::store_pieces(const Access& access, const Vectors& values) {
  const auto length = static_cast<int>(values.size());
  if (access.index.constant_stride() == length && values.size() <= most_interleaved()) {
    Value* woven =
        b_.CreateShuffleVector(llvm::concatenateVectors(b_, values), llvm::createInterleaveMask(simd_.lanes, length));
    b_.CreateAlignedStore(woven, address(access), unaligned);
    return;
  }
  const auto addresses = lane_addresses(access, access.index.vector);
  for (int done = 0; done < length;) {
    const int count = std::min<int>(simd_.lanes, std::bit_floor<unsigned>(length - done));
    Vectors rows(values.begin() + done, values.begin() + done + count);
    transpose(simd_, rows);
    for (int lane = 0; lane < simd_.lanes; ++lane) {
      b_.CreateAlignedStore(
          b_.CreateShuffleVector(rows[lane % count], llvm::createSequentialMask(lane - lane % count, count, 0)),
          b_.CreateConstGEP1_64(access.element, addresses[lane], done), unaligned);
    }
    done += count;
  }
}

/// The access in the group's first `count` parts, if it lies apart in each and no lane of the group is idle.
std::vector<Group::Access> Group::accesses_apart(Id id, std::size_t count, std::size_t piece) {
  std::vector<Access> accesses;
  if (!std::ranges::all_of(masks_, Simd::is_full)) return {};
  for (std::size_t part = 0; part < count; ++part) {
    if (!lies_apart(accesses.emplace_back(access(function_[id], part)), piece)) return {};
  }
  return accesses;
}

// Neighbours in the threads below.

bool Group::access_columns(Id id) {
  const std::size_t height = parts_.size() / parts_across_;
  if (height == 1 || frame_.block[1] % height != 0 || !plan_.moves_down(id, 1)) return false;
  const Inst& inst = function_[id];
  const std::vector<Access> tops = accesses_apart(id, parts_across_, 1);
  for (std::size_t column = 0; column < tops.size(); ++column) {
    Vectors values;
    if (inst.op == Op::Load) {
      values = load_pieces(tops[column], static_cast<int>(height));
      values_[id].resize(parts_.size());
      for (std::size_t row = 0; row < height; ++row)
        values_[id][row * parts_across_ + column] = {.vector = values[row]};
    } else {
      for (std::size_t row = 0; row < height; ++row)
        values.push_back(vector(inst.args[1], row * parts_across_ + column));
      store_pieces(tops[column], values);
    }
  }
  return !tops.empty();
}

// Neighbours among the thread's own accesses.

/// Says whether the load has its value, which the first of its run may have given it.
bool Group::load_with_run(Id id) {
  const auto found = plan_.neighbours.runs.find(id);
  if (found == plan_.neighbours.runs.end() || id != std::ranges::min(found->second)) return values_.contains(id);
  const std::vector<Id>& run = found->second;
  Value* back = b_.getInt64(run.begin() - std::ranges::find(run, id));
  for (const Access& each : accesses_apart(id, parts_.size(), run.size())) {
    const Vectors loaded = load_pieces(shifted(each, back), static_cast<int>(run.size()));
    for (std::size_t i = 0; i < run.size(); ++i) values_[run[i]].push_back({.vector = loaded[i]});
  }
  return values_.contains(id);
}

void Group::store_run(std::span<const Id> run) {
  const std::vector<Access> firsts = accesses_apart(run.front(), parts_.size(), run.size());
  for (std::size_t part = 0; part < firsts.size(); ++part) {
    Vectors values;
    for (const Id member : run) values.push_back(vector(function_[member].args[1], part));
    store_pieces(firsts[part], values);
  }
  for (const Id member : run) {
    if (firsts.empty()) store_alone(member);
  }
}

// Neighbours in the next steps of a loop. They wait in a square, which is moved once in as many steps as there are
// lanes.

Group::Walk Group::walk(const Access& access, Id loop) {
  const auto wide = [&](Id id) { return simd_.first(simd_.same(scalar(id), function_[id].type)); };
  Value* first = wide(function_[loop].args[0]);
  Value* limit = wide(function_[loop].args[1]);
  Value* counter = simd_.first(at(loop, 0));
  Value* step = b_.CreateAnd(b_.CreateSub(counter, first), simd_.lanes - 1);
  return {.square = frame_.reserve(static_cast<std::int64_t>(size_of(access.inst.type)) * simd_.lanes * simd_.lanes),
          .step = step,
          .is_long = b_.CreateICmpSGE(b_.CreateSub(limit, first), b_.getInt64(simd_.lanes)),
          .past_end = b_.CreateSub(b_.CreateAdd(b_.CreateSub(counter, step), b_.getInt64(simd_.lanes)), limit)};
}

Value* Group::load_along_rows(const Access& access, Id loop) {
  const Walk now = walk(access, loop);
  llvm::FixedVectorType* whole = simd_.vector_type(access.inst.type);
  Value* result = frame_.cell(whole);
  frame_.when(now.is_long, [&] {
    // The last square overlaps the one before it, so that nothing past the loop's end is read.
    Value* back = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, now.past_end, b_.getInt64(0));
    frame_.when(b_.CreateIsNull(now.step), [&] {
      const Vectors rows = load_pieces(shifted(access, b_.CreateNeg(back)), simd_.lanes);
      for (int i = 0; i < simd_.lanes; ++i) b_.CreateStore(rows[i], b_.CreateConstGEP1_64(whole, now.square, i));
    });
    b_.CreateStore(b_.CreateLoad(whole, b_.CreateGEP(whole, now.square, b_.CreateAdd(now.step, back))), result);
  });
  frame_.as_rare([&] { frame_.when(b_.CreateNot(now.is_long), [&] { b_.CreateStore(gather(access), result); }); });
  return b_.CreateLoad(whole, result);
}

void Group::store_along_rows(const Access& access, Id loop, Value* values) {
  const Walk now = walk(access, loop);
  Value* will_fill = b_.CreateICmpSLE(now.past_end, b_.getInt64(0));
  b_.CreateStore(values, b_.CreateGEP(values->getType(), now.square, now.step));
  frame_.when(b_.CreateICmpEQ(now.step, b_.getInt64(simd_.lanes - 1)), [&] {
    Vectors rows;
    for (int i = 0; i < simd_.lanes; ++i)
      rows.push_back(b_.CreateLoad(values->getType(), b_.CreateConstGEP1_64(values->getType(), now.square, i)));
    store_pieces(shifted(access, b_.getInt64(1 - simd_.lanes)), rows);
  });
  frame_.as_rare([&] { frame_.when(b_.CreateNot(will_fill), [&] { scatter(access, values); }); });
}

}  // namespace kernsmith::codegen::cpu
