#pragma once

#include "ir/typed/writer.hpp"

namespace kernsmith::ir {

/// The base of every pass: it writes a new Function from an old one, in the order of the text. A pass overrides
/// `rewrite` for what it changes. It may rewrite a body any number of times, which is how loops are unrolled.
class Rewriter : public Writer {
 public:
  explicit Rewriter(const Function& in);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// Rewrites the outermost body, and hands over the result.
  Function run();

 protected:
  /// Writes what takes the place of `in[id]`, and gives the new value (or `none`).
  virtual Id rewrite(Id id) { return copy(id); }
  /// Rewrites each instruction into the body that grows, up to the first exit.
  virtual void rewrite_body(std::span<const Id> body);

  /// The instruction as it is, with its bodies rewritten.
  Id copy(Id id);
  /// The instruction with new operands and no bodies, ready to change and add.
  [[nodiscard]] Inst mapped(Id id) const;

  const Function& in;
  std::vector<Id> map;  ///< For each old instruction, its latest counterpart.
};

}  // namespace kernsmith::ir
