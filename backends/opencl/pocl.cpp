#include "backends/opencl/pocl.hpp"

#include <algorithm>

#include "ir/typed/uniformity.hpp"

namespace kernsmith::opencl {
namespace {

using namespace ir;

bool is_collective(const Inst& inst) { return is_block_wide(inst.op) || is_warp_wide(inst.op); }

/// About how many barriers the OpenCL C has.
int count_barriers(const Function& function) {
  constexpr int steps_across_warp = 5;
  int count = 0;
  for (const Inst& inst : function.insts) {
    if (!is_collective(inst)) continue;
    count +=
        (inst.op >= Op::WarpSum && inst.op <= Op::WarpScan ? steps_across_warp : 1) * (size_of(inst.type) == 8 ? 2 : 1);
  }
  return count;
}

class Judge {
 public:
  Judge(const CheckedKernel& kernel, bool has_checks)
      : function_(kernel.body), uniformity_(kernel.body, kernel.signature.block), has_checks_(has_checks) {}

  [[nodiscard]] bool is_plain(const Body& body, bool in_loop) const {
    return std::ranges::all_of(body, [&](Id id) {
      const Inst& inst = function_[id];
      const std::span inside = std::span(function_.insts).first(function_.end_of(id)).subspan(id + 1);
      if (std::ranges::none_of(inside, is_collective)) return true;
      if (inst.op == Op::If || std::ranges::any_of(inside, is_exit, &Inst::op)) return false;
      if (inst.op == Op::Scope) return is_plain(function_.body(inst), in_loop);
      const Body& round = function_.body(inst, inst.op == Op::While ? 1 : 0);
      return !in_loop && uniformity_.control(round.empty() ? id : round.front()) == Level::Block &&
             ends_straight(round) && is_plain(round, true);
    });
  }

 private:
  /// Whether nothing branches between the last barrier and the next round.
  [[nodiscard]] bool ends_straight(const Body& round) const {
    const auto last = std::find_if(round.rbegin(), round.rend(), [&](Id id) {
      const Inst& inst = function_[id];
      const bool may_be_checked = has_checks_ && (is_access(inst.op) || inst.op == Op::Assert);
      return is_collective(inst) || inst.bodies[0] != none || inst.op == Op::Print || may_be_checked;
    });
    return last != round.rend() && is_collective(function_[*last]);
  }

  const Function& function_;
  Uniformity uniformity_;
  bool has_checks_;
};

}  // namespace

bool confuses_pocl(const ir::CheckedKernel& kernel, bool has_checks) {
  constexpr int most_barriers = 48;
  return count_barriers(kernel.body) > most_barriers || !Judge(kernel, has_checks).is_plain(kernel.body.top(), false);
}

}  // namespace kernsmith::opencl
