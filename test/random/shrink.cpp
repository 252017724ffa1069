#include "shrink.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace kernsmith::fuzz {
namespace {

using Kind = Node::Kind;

/// Puts the parts of a sequence in the body around it.
void flatten(Node& node) {
  std::vector<Node> parts;
  for (Node& part : node.parts) {
    flatten(part);
    if (node.kind == Kind::Body && part.kind == Kind::Body) {
      parts.insert(parts.end(), part.parts.begin(), part.parts.end());
    } else {
      parts.push_back(std::move(part));
    }
  }
  node.parts = std::move(parts);
}

/// The outermost expressions of that type inside the node.
void find_of_type(const Node& node, const std::string& type, std::vector<Node>& found) {
  for (const Node& part : node.parts) {
    if (part.type == type) {
      found.push_back(part);
    } else {
      find_of_type(part, type, found);
    }
  }
}

class Shrinker {
 public:
  Shrinker(Program program, const std::function<bool(const Program&)>& still_fails, std::chrono::seconds patience)
      : program_(std::move(program)),
        still_fails_(still_fails),
        deadline_(std::chrono::steady_clock::now() + patience) {}

  Program run() {
    do {
      has_shrunk_ = false;
      attempt(program_.layout, Layout::Contiguous);
      for (Node* root : {&program_.body, &program_.declarations}) {
        flatten(*root);
        drop_statements(*root);
      }
      shrink_launch();
      for (Node* root : {&program_.body, &program_.declarations}) simplify(*root);
      for (Input& input : program_.inputs) {
        const std::string source = write_out(program_).source;
        if (source.find(input.name + ':') != std::string::npos) attempt(input.seed, std::uint64_t{0});
      }
    } while (has_shrunk_);
    return std::move(program_);
  }

 private:
  /// Puts `simpler` in its place in the program, and leaves it there if the failure stays.
  template <class T>
  bool attempt(T& place, T simpler) {
    if constexpr (std::equality_comparable<T> && !std::is_same_v<T, std::vector<Node>>) {
      if (place == simpler) return false;
    }
    if (std::chrono::steady_clock::now() > deadline_) return false;
    std::swap(place, simpler);
    if (still_fails_(program_)) return has_shrunk_ = true;
    std::swap(place, simpler);
    return false;
  }

  void shrink_launch() {
    attempt(program_.unchecked, false);
    attempt(program_.grid, Dim3{1, 1, 1});
    for (std::size_t axis = 0; axis < 3; ++axis) {
      for (std::int64_t* size : {&program_.grid[axis], &program_.block[axis]}) halve(*size);
    }
    for (std::int64_t* size : {&program_.n, &program_.width, &program_.height, &program_.k}) halve(*size);
  }

  void halve(std::int64_t& size) {
    if (size <= 1 || attempt(size, std::int64_t{1})) return;
    while (size > 2 && attempt(size, (size + 1) / 2)) {
    }
  }

  /// From the end, since later statements use earlier ones, and in ever shorter runs.
  void drop_statements(Node& node) {
    const bool may_drop = node.kind == Kind::Body && &node != &program_.declarations;
    for (std::size_t run = may_drop ? node.parts.size() : 0; run > 0; run /= 2) {
      for (std::size_t end = node.parts.size(); end >= run; end -= run) {
        std::vector<Node> fewer = node.parts;
        fewer.erase(fewer.begin() + (end - run), fewer.begin() + end);
        attempt(node.parts, std::move(fewer));
      }
    }
    for (Node& part : node.parts) {
      if (&node != &program_.declarations || is_mentioned(part)) drop_statements(part);
    }
  }

  [[nodiscard]] bool is_mentioned(const Node& declaration) const {
    return write_out(program_).source.find(declaration.text.substr(0, declaration.text.find('\n'))) !=
           std::string::npos;
  }

  void simplify(Node& node) {
    for (Node& part : node.parts) {
      if (&node == &program_.declarations && !is_mentioned(part)) continue;
      while (replace(part, node.kind == Kind::Body && &node != &program_.declarations)) {
      }
      simplify(part);
    }
  }

  /// Puts a literal or an operand in place of an expression, or a body in place of its statement.
  bool replace(Node& node, bool is_statement) {
    std::vector<Node> candidates;
    if (node.kind == Kind::Expression && node.text != node.type + "(0)" && node.text != node.type + "(1)") {
      for (const char* value : {"(1)", "(0)"})
        candidates.push_back({Kind::Expression, node.type + value, {}, node.type});
      find_of_type(node, node.type, candidates);
    } else if (is_statement && node.kind == Kind::Statement) {
      std::ranges::copy_if(node.parts, std::back_inserter(candidates),
                           [](const Node& part) { return part.kind == Kind::Body; });
    }
    for (Node& candidate : candidates) {
      if (attempt(node, std::move(candidate))) return true;
    }
    return false;
  }

  Program program_;
  const std::function<bool(const Program&)>& still_fails_;
  std::chrono::steady_clock::time_point deadline_;
  bool has_shrunk_ = false;
};

}  // namespace

Program shrink(Program program, const std::function<bool(const Program&)>& still_fails, std::chrono::seconds patience) {
  return Shrinker(std::move(program), still_fails, patience).run();
}

}  // namespace kernsmith::fuzz
