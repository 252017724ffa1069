#pragma once

#include <map>
#include <vector>

#include "ir/typed/interface.hpp"
#include "ir/typed/uniformity.hpp"

namespace kernsmith::codegen::cpu {

/// The accesses whose lanes may lie apart, but each beside an element that the same lane of another vector wants. A
/// short piece is then moved for each lane and the pieces are transposed, which is far cheaper than lane by lane.
class Neighbours {
 public:
  Neighbours(const ir::Function& function, const ir::Uniformity& uniformity, const std::vector<bool>& is_joint,
             const Variant& variant);
  /// Finds none.
  Neighbours() = default;

  /// Accesses that take the next element at each step of a loop, and that loop. Nothing else in it conflicts with them.
  std::map<ir::Id, ir::Id> row_walks;
  /// Loads from a buffer that jump far at each step of a loop, and that loop. Only later threads want what follows
  /// their elements.
  std::map<ir::Id, ir::Id> column_walks;
  /// Accesses by how far their element moves from one thread_idx.y to the next, where that is 0; or 1, and they lie
  /// apart along x.
  std::map<ir::Id, int> slopes_down;
  /// Each member of a run of loads, or of stores, of consecutive elements; and the run, in the order of its elements.
  /// All the loads may take place at the first of them, and all the stores at the last.
  std::map<ir::Id, std::vector<ir::Id>> runs;
};

}  // namespace kernsmith::codegen::cpu
