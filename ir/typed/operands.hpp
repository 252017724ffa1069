#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <utility>

#include <vector>

namespace kernsmith::ir {

/// An instruction's operands. Nearly all have three at most, and those stand in the instruction itself: every pass
/// copies every instruction, and a million small allocations would make long kernels cost more than their share.
class Operands {
 public:
  using value_type = std::uint32_t;

  Operands() = default;
  Operands(std::initializer_list<value_type> ids) { insert(end(), ids.begin(), ids.end()); }
  Operands(std::vector<value_type> ids) {
    if (ids.size() <= few_.size()) {
      insert(end(), ids.begin(), ids.end());
    } else {
      many_ = std::move(ids);
    }
  }
  operator std::vector<value_type>() const { return {begin(), end()}; }

  [[nodiscard]] std::size_t size() const { return many_.empty() ? count_ : many_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  value_type* begin() { return many_.empty() ? few_.data() : many_.data(); }
  value_type* end() { return begin() + size(); }
  [[nodiscard]] const value_type* begin() const { return many_.empty() ? few_.data() : many_.data(); }
  [[nodiscard]] const value_type* end() const { return begin() + size(); }
  value_type& operator[](std::size_t i) { return begin()[i]; }
  const value_type& operator[](std::size_t i) const { return begin()[i]; }
  value_type& back() { return end()[-1]; }
  [[nodiscard]] value_type back() const { return end()[-1]; }
  [[nodiscard]] value_type front() const { return *begin(); }

  void resize(std::size_t count) {
    if (many_.empty() && count <= few_.size()) {
      count_ = static_cast<std::uint32_t>(count);
      return;
    }
    if (many_.empty()) many_.assign(few_.begin(), few_.begin() + count_);
    many_.resize(count);
    count_ = 0;
  }
  void push_back(value_type id) { insert(end(), &id, &id + 1); }

  template <class Iterator>
  void insert(const value_type* before, Iterator first, Iterator last) {
    const auto at = before - begin();
    const std::size_t old_size = size();
    resize(old_size + std::distance(first, last));
    std::copy_backward(begin() + at, begin() + old_size, end());
    std::copy(first, last, begin() + at);
  }
  void erase(value_type* first, value_type* last) { resize(std::copy(last, end(), first) - begin()); }

  bool operator==(const Operands& other) const { return std::ranges::equal(*this, other); }

 private:
  std::array<value_type, 3> few_{};
  std::uint32_t count_ = 0;
  std::vector<value_type> many_;  // all of them, once they have been more
};

}  // namespace kernsmith::ir
