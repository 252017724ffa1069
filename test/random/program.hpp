#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <kernsmith/kernel.hpp>

#include "tools/arrays/array.hpp"

namespace kernsmith::fuzz {

/// A piece of source text, with a `$` where each of its parts goes.
///
/// The shrinker may drop a statement, or put any expression of the same type in place of another. So whatever keeps a
/// loop finite, or a result free of what the language leaves open, must be in one node's own text.
struct Node {
  enum class Kind : std::uint8_t { Expression, Statement, Body };

  Kind kind = Kind::Body;
  std::string text;  ///< A Body has none: it is its parts, one after another.
  std::vector<Node> parts;
  std::string type;  ///< Of an Expression, as it is spelt.
};

/// `factor * size + extra`, where `size` is "N", "W", "H", "ALL", "BLOCKS", "THREADS" or empty.
struct Extent {
  std::string size;
  std::int64_t factor = 1;
  std::int64_t extra = 0;

  [[nodiscard]] std::string text() const;
};

struct Input {
  std::string name;
  Type type = Type::I32;
  std::vector<Extent> axes;  ///< None for a scalar.
  bool is_written = false;
  std::uint64_t seed = 0;  ///< Of its values. With 0 they are all zero.
};

/// How buffers lie in memory, which decides the variant that is compiled.
enum class Layout : std::uint8_t { Contiguous, Offset, Strided };

/// One random kernel and its launch. Its text may use the constants BX, BY, BZ and THREADS, the sizes of an Extent (ALL
/// counts the grid's threads), and K, a small count.
struct Program {
  std::uint64_t seed = 0;
  Node declarations;
  Node body;
  std::vector<Input> inputs;
  bool unchecked = false;

  Dim3 block{1, 1, 1};
  Dim3 grid{1, 1, 1};
  std::int64_t n = 1;
  std::int64_t width = 1;
  std::int64_t height = 1;
  std::int64_t k = 0;
  Layout layout = Layout::Contiguous;
};

struct Binding {
  std::string name;
  tools::Array values;  ///< Without axes for a scalar.
  bool is_written = false;
};

/// A Program written out, with only the declarations and parameters that it mentions.
struct Case {
  std::string source;
  std::vector<Binding> arguments;  ///< In the parameters' order.
  Dim3 grid;
  Layout layout;
};

Case write_out(const Program& program);

/// The same for the same seed: mostly modest, often at an edge of the type, and sometimes any bits at all.
Scalar sample(Type type, std::uint64_t seed);

}  // namespace kernsmith::fuzz
