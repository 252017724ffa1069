// The prefix sum, and the operations that are built on it.

#include <fmt/core.h>

#include <kernsmith/ops.hpp>

#include "ops/operands.hpp"
#include "ops/reduce.hpp"

namespace kernsmith {
namespace ops {
namespace {

/// The order of a prefix sum follows from it, so it is the same on every device.
constexpr std::int64_t scan_piece = 4096;

/// Along the rows of `x`, which is not empty. Blocks cannot wait for each other, so the pieces' sums come first.
void scan_rows(const Launcher& launcher, const Buffer& x, bool exclusive, const Buffer& y) {
  const Type partial = working_type(y.type());
  const std::int64_t pieces = ceil_div(x.shape()[1], scan_piece);
  const Buffer ends = launcher.allocate(partial, {x.shape()[0], pieces});
  if (pieces > 1) scan_rows(launcher, sum_pieces(launcher, x, scan_piece, partial, partial), false, ends);
  launcher.launch(
      "prefix_sum", "prefix_sum",
      {{"T", x.type()}, {"Partial", partial}, {"Result", y.type()}, {"EXCLUSIVE", exclusive}, {"PIECE", scan_piece}},
      {x, ends, y});
}

Buffer one_row(const Buffer& buffer) { return buffer.reshape({1, buffer.element_count()}); }

/// Keys, with their values or else an empty buffer.
struct Pairs {
  Buffer keys;
  Buffer values;
};

void radix_sort(const Launcher& launcher, const Pairs& given, bool descending, const Pairs& sorted) {
  constexpr std::int64_t digits = 256;
  const std::int64_t count = given.keys.element_count();
  if (count == 0) return;
  const Type key = given.keys.type();
  const std::int64_t piece = launcher.is_cpu() ? 131072 : 4096;
  const std::vector<Define> defines{{"Key", key},
                                    {"Bits", bits_type(key)},
                                    {"Value", given.values.type()},
                                    {"HAS_VALUES", given.values.element_count() != 0},
                                    {"PIECE", piece}};
  const Buffer counts = launcher.allocate(Type::I64, {digits, ceil_div(count, piece)});
  const Buffer places = launcher.allocate(Type::I64, counts.shape());
  const auto passes = static_cast<int>(size_of(key));
  const Pairs spare = passes == 1 ? sorted
                                  : Pairs{launcher.allocate(key, {count}),
                                          launcher.allocate(given.values.type(), given.values.shape())};
  const Pairs* from = &given;
  for (int pass = 0; pass < passes; ++pass) {
    const Pairs* to = (passes - pass) % 2 == 1 ? &sorted : &spare;
    launcher.launch("sort", "count_digits", defines, {from->keys, 8 * pass, descending, counts});
    scan_rows(launcher, one_row(counts), true, one_row(places));
    launcher.launch("sort", launcher.is_cpu() ? "move_by_thread" : "move_by_warp", defines,
                    {from->keys, from->values, 8 * pass, descending, places, to->keys, to->values});
    from = to;
  }
}

Buffer keys_input(Operands& operands, const Buffer& keys) {
  if (keys && (keys.shape().size() != 1 || keys.type() == Type::Bool)) {
    operands.refuse("'keys' must be numbers along one axis, but is " + spelt(keys));
  }
  return operands.input("keys", keys);
}

}  // namespace
}  // namespace ops

using namespace ops;

Buffer Ops::prefix_sum(const Buffer& x, bool exclusive, const Buffer& out) const {
  Operands operands(launcher(), "prefix_sum");
  const Buffer input = operands.input("x", x);
  const Buffer y = operands.output(out, x.type() == Type::Bool ? Type::I64 : x.type(), x.shape());
  if (x.element_count() != 0) scan_rows(launcher(), as_rows(input), exclusive, as_rows(y));
  return operands.finish();
}

Buffer Ops::compact(const Buffer& x, const Buffer& keep) const {
  Operands operands(launcher(), "compact");
  const Buffer values = as_bits(flattened(operands.input("x", x)));
  const Buffer flags = flattened(operands.input("keep", keep, Type::Bool, x.shape()));
  if (x.element_count() == 0) return launcher().nothing(x.type());

  const std::int64_t piece = launcher().is_cpu() ? 32768 : 2048;
  const Buffer counts = sum_pieces(launcher(), one_row(flags), piece, Type::I32, Type::I64);
  const std::int64_t pieces = counts.element_count();
  const Buffer ends = launcher().allocate(Type::I64, {pieces});
  scan_rows(launcher(), counts, false, one_row(ends));
  Buffer y = launcher().allocate(x.type(), ends.slice(0, pieces - 1, pieces).read<std::int64_t>());
  launcher().launch("compact", launcher().is_cpu() ? "compact_by_thread" : "compact_by_warp",
                    {{"T", values.type()}, {"PIECE", piece}}, {values, flags, ends, as_bits(y)});
  return y;
}

Buffer Ops::sort(const Buffer& keys, bool descending, const Buffer& out) const {
  Operands operands(launcher(), "sort");
  const Buffer input = keys_input(operands, keys);
  const Buffer none = launcher().nothing(Type::U32);
  radix_sort(launcher(), {input, none}, descending, {operands.output(out, keys.type(), keys.shape()), none});
  return operands.finish();
}

std::pair<Buffer, Buffer> Ops::sort_pairs(const Buffer& keys, const Buffer& values, bool descending) const {
  Operands operands(launcher(), "sort_pairs");
  const Pairs given{keys_input(operands, keys), as_bits(operands.input("values", values))};
  if (values.shape() != keys.shape()) {
    operands.refuse(
        fmt::format("'keys' is {} and 'values' is {}, but they must have one shape", spelt(keys), spelt(values)));
  }
  std::pair sorted{launcher().allocate(keys.type(), keys.shape()), launcher().allocate(values.type(), keys.shape())};
  radix_sort(launcher(), given, descending, {sorted.first, as_bits(sorted.second)});
  return sorted;
}

}  // namespace kernsmith
