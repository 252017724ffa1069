#include <algorithm>

#include <fmt/core.h>

#include "codegen/passes/passes.hpp"
#include "ir/limits.hpp"
#include "ir/spelling.hpp"
#include "ir/typed/rewriter.hpp"

namespace kernsmith::codegen {
namespace {

using namespace ir;

/// Writes a callee's body into the function that calls it.
class Inliner : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Id rewrite(Id id) override {
    if (in[id].op != Op::Call) return copy(id);
    return expand(*in.callees[in[id].imm], mapped(id).args);
  }

  Id expand(const Function& callee, const std::vector<Id>& args) {
    if (out.insts.size() > limits::operations) {
      throw CompileError({Diagnostic{
          .message = fmt::format("kernel {} passes the limit of {} operations once its math functions are inlined",
                                 quote(in.name), limits::operations)}});
    }
    std::vector<Id> values(callee.insts.size(), none);
    write(callee, callee.top(), args, values);
    return values[callee.insts.back().args[0]];
  }

  void write(const Function& callee, const Body& body, const std::vector<Id>& args, std::vector<Id>& values) {
    for (const Id id : body) {
      const Inst& old = callee[id];
      Inst inst = old;
      for (Id& arg : inst.args) arg = values[arg];
      if (inst.target != none) inst.target = values[inst.target];
      if (inst.op == Op::Argument) {
        values[id] = args[inst.imm];
      } else if (inst.op == Op::Call) {
        values[id] = expand(*callee.callees[inst.imm], inst.args);
      } else if (inst.op == Op::Table) {
        values[id] = table(std::move(inst), callee.tables[old.imm]);
      } else if (old.bodies[0] != none) {
        if (inst.op == Op::If && !inst.yields) inst.imm = rarely_taken;
        values[id] = construct(std::move(inst));
        for (std::size_t which = 0; which < 2 && old.bodies[which] != none; ++which) {
          inside(values[id], which, [&] { write(callee, callee.body(old, which), args, values); });
        }
      } else if (inst.op != Op::Return) {
        values[id] = add(std::move(inst));
      }
    }
  }

  Id table(Inst inst, const std::shared_ptr<const Table>& data) {
    inst.imm = std::ranges::find(out.tables, data) - out.tables.begin();
    if (inst.imm == out.tables.size()) out.tables.push_back(data);
    return add(std::move(inst));
  }
};

}  // namespace

Function inline_calls(const Function& function) { return Inliner(function).run(); }

}  // namespace kernsmith::codegen
