#pragma once

#include <kernsmith/kernel.hpp>

#include "ir/typed/function.hpp"

namespace kernsmith::ir {

/// Among which threads something is the same: all of a block, those of a warp, or none but the thread itself.
enum class Level : std::uint8_t { Block, Warp, Thread };

/// Which threads agree, for every instruction of a kernel. It takes time in proportion to the kernel.
class Uniformity {
 public:
  Uniformity(const Function& function, const Dim3& block);

  /// Of a value or a variable, among the threads that reach it together.
  [[nodiscard]] Level value(Id id) const { return nodes_[id].level; }
  /// Whether the threads all reach the instruction together.
  [[nodiscard]] Level control(Id id) const { return nodes_[control_[id]].level; }
  /// For a loop: whether the threads that enter it leave together. For an exit: whether all that entered its target's
  /// body take it. For a Set: whether all that may read the variable later take part.
  [[nodiscard]] Level split(Id id) const { return nodes_[split_[id]].level; }

  /// The exits, then the If or loop, by which threads part before they reach the instruction.
  [[nodiscard]] std::vector<Id> causes(Id id) const;

 private:
  class GraphBuilder;
  using NodeId = std::uint32_t;

  /// A value, or a point of control. The first are the instructions' own.
  struct Node {
    Level level = Level::Block;
    Id origin = none;
    NodeId raised_by = none;
  };

  std::vector<Node> nodes_;
  std::vector<NodeId> control_;
  std::vector<NodeId> split_;
};

}  // namespace kernsmith::ir
