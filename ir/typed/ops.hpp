#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <kernsmith/type.hpp>

namespace kernsmith::ir {

enum class Op : std::uint8_t {
#define KS_OP(enumerator, name, rule, operands, effect) enumerator,
#include "ir/typed/ops.def"
#undef KS_OP
};

/// How a call of the operation is typed.
enum class Rule : std::uint8_t {
  Internal,   ///< It has no call.
  Operator,   ///< It is written as an operator or a conversion.
  Unary,      ///< (T) -> T
  Binary,     ///< (T, T) -> T
  Ternary,    ///< (T, T, T) -> T
  Predicate,  ///< (T) -> bool
  Shuffle,    ///< (T, any integer) -> T
  Atomic,     ///< (place of T, T...) -> T
  Special,    ///< The checker has a function for it.
};

/// The types that T may be.
enum class TypeSet : std::uint8_t { Any, Number, Integer, Float, Bits, Boolean, AtomicInteger, AtomicNumber };

enum class Effect : std::uint8_t { None, Declares, Reads, Writes, WarpWide, BlockWide, Control };

struct OpInfo {
  std::string_view name;
  Rule rule;
  TypeSet operands;
  Effect effect;
};

inline constexpr OpInfo op_table[] = {
#define KS_OP(enumerator, name, rule, operands, effect) {name, Rule::rule, TypeSet::operands, Effect::effect},
#include "ir/typed/ops.def"
#undef KS_OP
};

constexpr const OpInfo& info(Op op) { return op_table[static_cast<std::size_t>(op)]; }

constexpr bool is_pure(Op op) { return info(op).effect == Effect::None; }
constexpr bool is_leaf(Op op) { return op <= Op::Builtin; }
/// Whether `evaluate` gives its value.
constexpr bool is_arithmetic(Op op) { return op >= Op::Add && op <= Op::Hypot; }
constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Ge; }
constexpr bool is_library_math(Op op) { return op >= Op::Exp && op <= Op::Hypot; }
constexpr bool is_array(Op op) { return op >= Op::Buffer && op <= Op::Table; }
constexpr bool is_atomic(Op op) { return info(op).rule == Rule::Atomic; }
constexpr bool is_access(Op op) { return (op >= Op::Load && op <= Op::Prefetch) || is_atomic(op); }
constexpr bool is_warp_wide(Op op) { return info(op).effect == Effect::WarpWide; }
constexpr bool is_block_wide(Op op) { return info(op).effect == Effect::BlockWide; }
constexpr bool is_loop(Op op) { return op == Op::While || op == Op::For; }
constexpr bool is_exit(Op op) { return op == Op::Break || op == Op::Continue || op == Op::Return; }

/// The builtin function of the language with that name.
std::optional<Op> op_named(std::string_view name);
std::vector<std::string> builtin_function_names();

bool contains(TypeSet set, Type type);
/// For messages: "an integer", "a float".
std::string_view describe(TypeSet set);

/// The first twelve are the target's own; the others are derived, each only from those before it.
enum class Builtin : std::uint8_t {
  ThreadX,
  ThreadY,
  ThreadZ,
  BlockX,
  BlockY,
  BlockZ,
  BlockDimX,
  BlockDimY,
  BlockDimZ,
  GridDimX,
  GridDimY,
  GridDimZ,
  GlobalX,
  GlobalY,
  GlobalZ,
  GlobalLinear,
  ThreadLinear,
  BlockLinear,
  BlockTotal,
  GridTotal,
  Lane,
  Warp,
};

inline constexpr std::size_t builtin_count = static_cast<std::size_t>(Builtin::Warp) + 1;

/// The builtin for another axis, from the one for x.
constexpr Builtin along(Builtin x, std::size_t axis) {
  return static_cast<Builtin>(static_cast<std::size_t>(x) + axis);
}
/// For a builtin that has one.
constexpr std::size_t axis_of(Builtin builtin) { return static_cast<std::size_t>(builtin) % 3; }
/// Such as "thread_idx.x".
std::string_view to_string(Builtin builtin);

inline constexpr int warp_size = 32;

constexpr unsigned bit_width(Type type) { return 8 * static_cast<unsigned>(size_of(type)); }
constexpr bool is_half(Type type) { return type == Type::F16 || type == Type::BF16; }
constexpr Type integer_type(std::size_t bytes, bool is_signed) {
  return static_cast<Type>(static_cast<int>(is_signed ? Type::I8 : Type::U8) + std::countr_zero(bytes));
}
/// The unsigned integer of the same size.
constexpr Type unsigned_type(Type type) { return integer_type(size_of(type), false); }

}  // namespace kernsmith::ir
