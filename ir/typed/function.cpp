#include "ir/typed/function.hpp"

#include <utility>

#include <fmt/core.h>

#include "ir/spelling.hpp"

namespace kernsmith::ir {

bool Inst::has_value() const {
  switch (op) {
    case Op::If:
    case Op::CallExtern: return yields;
    case Op::For:
    case Op::BlockAny:
    case Op::Guard: return true;
    case Op::AtomicStore: return false;
    default: return is_pure(op) || info(op).effect == Effect::Reads || is_atomic(op) || is_warp_wide(op);
  }
}

std::int64_t Function::element_count(const Inst& array) const {
  std::int64_t count = 1;
  for (const Id size : array.args) count *= static_cast<std::int64_t>(insts[size].imm);
  return count;
}

Id Function::end_of(Id id) const {
  for (;;) {
    const auto [first, second] = insts[id].bodies;
    if (second != none && !bodies[second].empty()) {
      id = bodies[second].back();
    } else if (first != none && !bodies[first].empty()) {
      id = bodies[first].back();
    } else {
      return id + 1;
    }
  }
}

namespace {

class Dumper {
 public:
  explicit Dumper(const Function& function) : function_(function), numbers_(function.insts.size()) {}

  std::string run() {
    body(function_.top(), 0);
    return std::move(out_);
  }

 private:
  /// Constants and builtins stand where they are used, and the rest is numbered without them, so that a dump changes
  /// only when the code does.
  [[nodiscard]] std::string operand(Id id) const {
    const Inst& inst = function_[id];
    if (inst.op == Op::Builtin) return std::string(to_string(static_cast<Builtin>(inst.imm)));
    if (const std::optional<Scalar> value = function_.constant(id)) {
      const std::string text = value->to_string();
      if (text == "nan") return fmt::format("{:#x}#{}", value->bits(), to_string(inst.type));
      return inst.type == Type::I32 || inst.type == Type::Bool ? text : text + std::string(to_string(inst.type));
    }
    const bool is_word = inst.name.find_first_of(" \t\r\n,()[]{}%=:\\`") == std::string::npos;
    return fmt::format("{}%{}", is_word ? inst.name : quote(inst.name, '`'), numbers_[id]);
  }

  [[nodiscard]] std::string immediate(const Inst& inst) const {
    switch (inst.op) {
      case Op::Call:
      case Op::CallExtern: return " " + quote(function_.callees[inst.imm]->name);
      case Op::Print: return " " + quote(function_.texts[inst.imm], '"');
      case Op::Argument:
      case Op::Buffer:
      case Op::Table:
      case Op::Element:
      case Op::CheckIndex:
      case Op::Guard:
      case Op::Report: return fmt::format(" #{}", inst.imm);
      default: return "";
    }
  }

  void body(const Body& ids, std::size_t depth) {
    for (const Id id : ids) {
      const Inst& inst = function_[id];
      if (inst.op == Op::Const || inst.op == Op::Builtin) continue;
      out_.append(2 * depth, ' ');
      const bool is_typed = inst.has_value() || info(inst.op).effect == Effect::Declares;
      if (is_typed || inst.op == Op::While || inst.op == Op::Scope) {
        numbers_[id] = count_++;
        out_ += operand(id) + (is_typed ? fmt::format(": {} = ", to_string(inst.type)) : " = ");
      }
      out_ += info(inst.op).name;
      if (inst.plain) out_ += ".plain";
      if (inst.width > 1) out_ += fmt::format(".x{}", inst.width);
      out_ += immediate(inst);
      const char* separator = " ";
      if (inst.target != none) out_ += std::exchange(separator, ", ") + operand(inst.target);
      for (const Id arg : inst.args) out_ += std::exchange(separator, ", ") + operand(arg);
      for (const BodyId inner : inst.bodies) {
        if (inner == none || (inner == inst.bodies[1] && function_.bodies[inner].empty())) continue;
        out_ += " {\n";
        body(function_.bodies[inner], depth + 1);
        out_.append(2 * depth, ' ');
        out_ += '}';
      }
      out_ += '\n';
    }
  }

  const Function& function_;
  std::vector<std::uint32_t> numbers_;
  std::uint32_t count_ = 0;
  std::string out_;
};

}  // namespace

std::string dump(const Function& function) { return Dumper(function).run(); }

}  // namespace kernsmith::ir
