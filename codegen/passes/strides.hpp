#pragma once

#include "codegen/passes/linear.hpp"
#include "ir/typed/uniformity.hpp"

/// How an index moves from one thread, step or access to the next.
namespace kernsmith::codegen {

/// An index as a sum of multiples of other values, whose Ids are the unknowns. The sum may have wrapped, but two
/// indices that are in range and have the same terms lie as far apart as their constants.
Linear index_form(const ir::Function& function, ir::Id index);

/// How much the index grows at each step of a loop, if that is a constant.
std::optional<int> slope_in_loop(const ir::Function& function, ir::Id index, ir::Id loop);

/// Compares threads that differ along one axis of the block alone.
class AlongAxis {
 public:
  AlongAxis(const ir::Function& function, const ir::Uniformity& uniformity, std::size_t axis);

  /// How much the index grows from one thread to the next, if that is a constant.
  [[nodiscard]] std::optional<int> slope(ir::Id index) const;

 private:
  const ir::Function& function_;
  std::vector<bool> varies_;
};

}  // namespace kernsmith::codegen
