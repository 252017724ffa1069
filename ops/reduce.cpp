#include "ops/reduce.hpp"

#include <fmt/core.h>

#include <kernsmith/ops.hpp>

#include "ops/operands.hpp"

namespace kernsmith {
namespace ops {
namespace {

/// As HOW in reduce.kir.
enum class How : std::uint8_t { Sum, Min, Max, Find };

// The order of a sum follows from these and from the shape, so they are the same on every device.
constexpr std::int64_t column_piece = 32;
constexpr std::int64_t row_piece = 4096;

/// Reduces the middle axis of `x` into `y`, in rounds. `wanted` is for How::Find.
void reduce_axis(const Launcher& launcher, How how, const Buffer& x, const Buffer& wanted, Type partial,
                 const Buffer& y) {
  const std::int64_t outer = x.shape()[0];
  const std::int64_t length = x.shape()[1];
  const std::int64_t inner = x.shape()[2];
  const bool by_rows = inner == 1 && length >= 32;
  const std::int64_t pieces = ceil_div(length, by_rows ? row_piece : column_piece);
  const Buffer to = pieces == 1 ? y : launcher.allocate(partial, {outer, pieces, inner});

  std::vector<Define> defines{
      {"HOW", static_cast<int>(how)}, {"T", x.type()}, {"Partial", partial}, {"Result", to.type()}};
  const Buffer target = how == How::Find ? flattened(wanted) : launcher.nothing(x.type());
  if (by_rows) {
    defines.emplace_back("ROW_PIECE", row_piece);
    if (x.element_count() < fewest_worth_tuning) defines.emplace_back("LOADS", 8);
    launcher.launch("reduce", "reduce_rows", defines,
                    {x.reshape({outer, length}), target, to.reshape({outer, pieces})});
  } else {
    const int width = inner == 1 ? 1 : inner <= 16 ? 4 : inner <= 512 ? 32 : 256;
    defines.insert(defines.end(), {{"COLUMN_PIECE", column_piece}, {"WIDTH", width}, {"LOADS", 1}});
    launcher.launch("reduce", "reduce_columns", defines, {x, target, to.reshape({outer * pieces, inner})});
  }
  if (pieces != 1) reduce_axis(launcher, how == How::Find ? How::Min : how, to, {}, partial, y);
}

Type sum_type(Type type) {
  if (is_float(type)) return type;
  return is_integer(type) && !is_signed_integer(type) ? Type::U64 : Type::I64;
}

}  // namespace

Buffer sum_pieces(const Launcher& launcher, const Buffer& x, std::int64_t piece, Type partial, Type result) {
  Buffer sums = launcher.allocate(result, {x.shape()[0], ceil_div(x.shape()[1], piece)});
  launcher.launch("reduce", "reduce_rows",
                  {{"T", x.type()}, {"Partial", partial}, {"Result", result}, {"ROW_PIECE", piece}, {"LOADS", 16}},
                  {x, launcher.nothing(x.type()), sums});
  return sums;
}

}  // namespace ops

Buffer Ops::reduce(Reduction how, const Buffer& x, std::optional<std::int64_t> axis, const Buffer& out) const {
  using namespace ops;
  if (how > Reduction::Argmax) throw ArgumentError("there is no such reduction");
  constexpr std::string_view names[] = {"sum", "min", "max", "argmax"};
  Operands operands(launcher(), names[static_cast<std::size_t>(how)]);
  const Buffer input = operands.input("x", x);
  const Type type = x.type();
  if (type == Type::Bool && how != Reduction::Sum) operands.refuse("'x' must hold numbers, but is " + spelt(x));

  Shape shape = axis ? x.shape() : Shape{x.element_count()};
  const std::int64_t rank = std::ssize(shape);
  if (axis && (*axis < -rank || *axis >= rank)) operands.refuse(fmt::format("{} has no axis {}", spelt(x), *axis));
  const std::int64_t position = (axis.value_or(0) + rank) % rank;
  const Buffer folded =
      input.reshape({elements_in(shape, 0, position), shape[position], elements_in(shape, position + 1, rank)});
  if (shape[position] == 0 && how != Reduction::Sum) operands.refuse(spelt(x) + " has no elements to choose from");
  shape.erase(shape.begin() + position);
  if (shape.empty()) shape.push_back(1);

  const Type result = how == Reduction::Sum ? sum_type(type) : how == Reduction::Argmax ? Type::I64 : type;
  const Buffer y = operands.output(out, result, shape);
  if (x.element_count() == 0) {
    launcher().zero(y);
  } else if (how == Reduction::Argmax) {
    const Buffer greatest = launcher().allocate(type, shape);
    reduce_axis(launcher(), How::Max, folded, {}, working_type(type), greatest);
    reduce_axis(launcher(), How::Find, folded, greatest, Type::I64, y);
  } else {
    reduce_axis(launcher(), static_cast<How>(how), folded, {}, working_type(result), y);
  }
  return operands.finish();
}

}  // namespace kernsmith
