#pragma once

#include <cstdint>
#include <vector>

#include "ir/typed/function.hpp"

namespace kernsmith::ref {

/// Where each value and variable of a kernel is kept. A register has a word for every thread of a block, and is used
/// again once its value is dead, so that a long kernel needs few. A value that depends only on the launch and the
/// block's position is `common`: it has one word, and is computed once for all threads.
class Registers {
 public:
  explicit Registers(const ir::Function& function);

  [[nodiscard]] std::uint32_t count() const { return count_; }
  [[nodiscard]] bool is_common(ir::Id id) const { return is_common_[id]; }
  /// Whether any instruction reads it.
  [[nodiscard]] bool is_used(ir::Id id) const { return last_use_[id] != id; }
  /// A wide Load has one for each element.
  [[nodiscard]] std::uint32_t of(ir::Id id, std::size_t element = 0) const { return assigned_[first_[id] + element]; }

 private:
  void find_last_uses(const ir::Function& function);

  std::vector<bool> is_common_;
  std::vector<ir::Id> last_use_;
  std::vector<std::uint32_t> first_;  // into assigned_
  std::vector<std::uint32_t> assigned_;
  std::uint32_t count_ = 0;
};

}  // namespace kernsmith::ref
