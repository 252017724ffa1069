#include "ir/typed/writer.hpp"

#include <algorithm>

namespace kernsmith::ir {

Id Writer::add(Inst inst) {
  if (inst.where.line == 0) inst.where = where;
  const auto id = static_cast<Id>(out.insts.size());
  out.insts.push_back(std::move(inst));
  out.bodies[current_].push_back(id);
  return id;
}

Id Writer::op(Op op, std::vector<Id> args) {
  Type result = args.empty() ? Type::I32 : type(args[op == Op::Select ? 1 : 0]);
  if (is_comparison(op) || info(op).rule == Rule::Predicate || op == Op::Guard) result = Type::Bool;
  if (op == Op::WarpBallot) result = Type::U32;
  return add({.op = op, .type = result, .args = std::move(args)});
}

Id Writer::plain(Op op, std::vector<Id> args) {
  const Id id = this->op(op, std::move(args));
  out.insts[id].plain = true;
  return id;
}

Id Writer::convert(Type to, Id value) {
  return type(value) == to ? value : add({.op = Op::Convert, .type = to, .args = {value}});
}

Id Writer::bitcast(Type to, Id value) {
  if (is_integer(to) && is_integer(type(value))) return convert(to, value);
  return type(value) == to ? value : add({.op = Op::Bitcast, .type = to, .args = {value}});
}

Id Writer::call(std::shared_ptr<const Function> callee, std::vector<Id> args) {
  Inst inst{.op = callee->is_extern ? Op::CallExtern : Op::Call,
            .type = callee->result.value_or(Type::I32),
            .args = std::move(args),
            .yields = callee->is_extern && callee->result.has_value()};
  inst.imm = std::ranges::find(out.callees, callee) - out.callees.begin();
  if (inst.imm == out.callees.size()) out.callees.push_back(std::move(callee));
  return add(std::move(inst));
}

Id Writer::var(Id first_value, std::string name) {
  return add({.op = Op::Var, .type = type(first_value), .args = {first_value}, .name = std::move(name)});
}

Id Writer::construct(Inst inst) {
  const std::size_t count = inst.op == Op::If || inst.op == Op::While ? 2 : 1;
  for (std::size_t i = 0; i < count; ++i) inst.bodies[i] = new_body();
  return add(std::move(inst));
}

}  // namespace kernsmith::ir
