// The CPU's code steps through constructs that hold barriers once for the whole block, so it cannot take only some
// threads out of one. No barrier can follow such an exit, so the thread instead skips the rest of its stretch of code,
// and notes that it must skip those that follow, up to the end of the exit's target.

#include <algorithm>
#include <map>

#include "codegen/passes/passes.hpp"
#include "ir/typed/rewriter.hpp"
#include "ir/typed/uniformity.hpp"

namespace kernsmith::codegen {
namespace {

using namespace ir;

std::vector<Id> parents(const Function& function) {
  std::vector<Id> parent(function.insts.size(), none);
  for (Id id = 0; id < parent.size(); ++id) {
    for (const BodyId body : function[id].bodies) {
      if (body == none) continue;
      for (const Id inner : function.bodies[body]) parent[inner] = id;
    }
  }
  return parent;
}

class Confiner : public Rewriter {
 public:
  Confiner(const Function& function, const Dim3& block)
      : Rewriter(function), is_joint_(find_joint(function, Uniformity(function, block))), parent_(parents(function)) {
    for (Id id = 0; id < in.insts.size(); ++id) {
      if (is_confined(id)) flags_[in[id].target] = none;
    }
  }

 private:
  [[nodiscard]] bool is_confined(Id id) const {
    return is_exit(in[id].op) && !is_joint_[id] && (in[id].target == none || is_joint_[in[id].target]);
  }

  Id rewrite(Id id) override {
    if (!is_confined(id)) return copy(id);
    set(flags_[in[id].target], constant(true));
    raised_[in[id].target] = flags_[in[id].target];
    return add({.op = Op::Break, .target = tail_});
  }

  void rewrite_body(std::span<const Id> body) override {
    if (body.empty()) return;
    const Id owner = parent_[body.front()];
    if ((owner != none && !is_joint_[owner]) || flags_.empty()) return Rewriter::rewrite_body(body);
    const bool is_condition = in[body.back()].op == Op::Yield;
    if (flags_.contains(owner) && !is_condition) flags_[owner] = var(constant(false), "has_left");

    const auto tail = std::find_if(body.rbegin(), body.rend(), [&](Id id) {
                        return is_joint_[id] || in[id].op == Op::Buffer;
                      }).base();
    Rewriter::rewrite_body({body.begin(), tail});
    if (is_condition || has_exited()) return Rewriter::rewrite_body({tail, body.end()});
    inside(tail_ = construct({.op = Op::Scope}), 0, [&] {
      for (const auto& [target, flag] : raised_) {
        if (tail != body.begin() && tail != body.end()) if_then(get(flag), [&] { exit(Op::Break, tail_); });
      }
      Rewriter::rewrite_body({tail, body.end()});
    });
    raised_.erase(owner);
  }

  std::vector<bool> is_joint_;  // all threads go through it together
  std::vector<Id> parent_;
  std::map<Id, Id> flags_;   // for each target, the variable that says that a thread has left it
  std::map<Id, Id> raised_;  // those of them that may be set by now
  Id tail_ = none;
};

}  // namespace

std::vector<bool> find_joint(const Function& function, const Uniformity& uniformity) {
  std::vector<bool> is_joint = holds_barrier(function);
  const std::vector<Id> parent = parents(function);
  // An exit that becomes joint makes the constructs around it so, and with them the exits from those.
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    bool joint_follows = false;
    for (auto id = static_cast<Id>(is_joint.size()); id-- > 0; joint_follows = joint_follows || is_joint[id]) {
      const Inst& inst = function[id];
      if (!is_exit(inst.op) || is_joint[id] || uniformity.control(id) != Level::Block) continue;
      // A `return` with nothing joint after it stays with the threads, so that the loops around it can too.
      bool is_needed = inst.target == none ? joint_follows : static_cast<bool>(is_joint[inst.target]);
      for (Id outer = parent[id]; outer != inst.target; outer = parent[outer])
        is_needed |= is_loop(function[outer].op) && is_joint[outer];
      for (Id outer = id; is_needed && outer != inst.target; outer = parent[outer]) is_joint[outer] = true;
      has_changed |= is_needed;
    }
  }
  return is_joint;
}

Function confine_exits(const Function& function, const Dim3& block) { return Confiner(function, block).run(); }

}  // namespace kernsmith::codegen
