#include "ir/typed/rewriter.hpp"

namespace kernsmith::ir {

Rewriter::Rewriter(const Function& in) : in(in), map(in.insts.size(), none) {
  out.name = in.name;
  out.parameters = in.parameters;
  out.result = in.result;
  out.callees = in.callees;
  out.tables = in.tables;
  out.texts = in.texts;
  out.insts.reserve(in.insts.size() + in.insts.size() / 4);
}

Function Rewriter::run() {
  rewrite_body(in.top());
  return std::move(out);
}

void Rewriter::rewrite_body(std::span<const Id> body) {
  for (const Id id : body) {
    if (has_exited()) return;
    where = in[id].where;
    map[id] = rewrite(id);
  }
}

Inst Rewriter::mapped(Id id) const {
  Inst inst = in[id];
  for (Id& arg : inst.args) arg = map[arg];
  if (inst.target != none) inst.target = map[inst.target];
  inst.bodies = {none, none};
  return inst;
}

Id Rewriter::copy(Id id) {
  const Inst& old = in[id];
  if (old.bodies[0] == none) return add(mapped(id));
  const Id made = map[id] = construct(mapped(id));
  for (std::size_t which = 0; which < 2 && old.bodies[which] != none; ++which) {
    inside(made, which, [&] { rewrite_body(in.body(old, which)); });
  }
  return made;
}

}  // namespace kernsmith::ir
