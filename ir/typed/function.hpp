#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/sources.hpp"
#include "ir/typed/operands.hpp"
#include "ir/typed/ops.hpp"

namespace kernsmith::ir {

/// An instruction's index in its Function, which also names its value, variable or array.
using Id = std::uint32_t;
using BodyId = std::uint32_t;
inline constexpr Id none = ~Id{0};

/// One operation. ops.def says what each field means for each Op.
struct Inst {
  Op op = Op::Const;
  Type type = Type::I32;  ///< Of the value; of the element for a variable, an array and any access.
  Operands args;
  std::uint64_t imm = 0;
  Id target = none;
  std::array<BodyId, 2> bodies{none, none};
  std::uint8_t width = 1;
  bool yields = false;  ///< An If or a CallExtern that has a value.
  /// The operands never reach a case where a target's own instruction and the language differ: no overflow, zero
  /// divisor, oversized shift, out-of-range conversion, wrapping loop counter, or NaN or -0 that matters to Min or Max.
  /// On other operations on floats it says that the kernel is `fast`, and lets this one be fused or approximated.
  bool plain = false;
  Location where;
  std::string name;  ///< The user's, if any.

  [[nodiscard]] bool has_value() const;
};

using Body = std::vector<Id>;

struct Table {
  std::string name;
  Type type = Type::I32;
  std::vector<std::uint64_t> elements;  ///< Row-major bits.
};

/// Typed, structured IR: a kernel's body, or a scalar function. There is no goto and no phi. A value can be used after
/// its instruction, in the same body and the bodies inside it. Instructions are numbered in the order of the text.
struct Function {
  std::string name;
  std::vector<Type> parameters;  ///< Of a called function.
  std::optional<Type> result;
  bool is_extern = false;  ///< It has no body.

  std::vector<Inst> insts;
  std::vector<Body> bodies{1};  ///< The first is the outermost.

  std::vector<std::shared_ptr<const Function>> callees;
  std::vector<std::shared_ptr<const Table>> tables;
  std::vector<std::string> texts;

  const Inst& operator[](Id id) const { return insts[id]; }
  [[nodiscard]] const Body& top() const { return bodies[0]; }
  [[nodiscard]] const Body& body(const Inst& inst, std::size_t which = 0) const { return bodies[inst.bodies[which]]; }

  /// The value of a Const.
  [[nodiscard]] std::optional<Scalar> constant(Id id) const {
    if (insts[id].op != Op::Const) return std::nullopt;
    return Scalar::from_bits(insts[id].type, insts[id].imm);
  }

  [[nodiscard]] std::span<const Id> indices(const Inst& access) const {
    return std::span(access.args).first(insts[access.target].args.size());
  }
  [[nodiscard]] std::span<const Id> stored_values(const Inst& access) const {
    return std::span(access.args).subspan(insts[access.target].args.size());
  }

  /// Of a Shared, Private or Table.
  [[nodiscard]] std::int64_t element_count(const Inst& array) const;

  /// One past the last instruction inside `id`, so that `[id + 1, end_of(id))` is all that its bodies hold.
  [[nodiscard]] Id end_of(Id id) const;
  /// All that the instruction's bodies hold, at any depth.
  [[nodiscard]] std::span<const Inst> contents(Id id) const {
    return {insts.begin() + id + 1, insts.begin() + end_of(id)};
  }

  /// Whether the body's last instruction is a Break, Continue or Return.
  [[nodiscard]] bool ends_in_exit(const Body& body) const { return !body.empty() && is_exit(insts[body.back()].op); }
};

/// One line for each instruction, for people and for the tests of passes.
std::string dump(const Function& function);

}  // namespace kernsmith::ir
