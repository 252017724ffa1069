#pragma once

#include <optional>

#include "ir/syntax/builder_state.hpp"
#include "ir/syntax/lexer.hpp"

namespace kernsmith::syntax {

/// Thrown to the statement or declaration that is being read, which notes it and skips to its end.
struct SyntaxError {
  Location where;
  std::string message;
};

/// The tokens of one file, and the half of the grammar that is expressions and types.
class ExpressionParser {
 public:
  /// The source must outlive the parser.
  ExpressionParser(Builder& builder, std::string_view source, std::uint32_t file);

  Expr expression();
  Expr type();
  void expect_end();

 protected:
  Token take();
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  [[noreturn]] void unexpected(std::string_view wanted) const;
  std::string name(std::string_view what);
  [[nodiscard]] bool at_name() const;

  /// Items up to and including the closing symbol, with an optional comma after the last.
  template <class Read>
  void list_of(std::string_view close, Read&& read) {
    while (!accept(close)) {
      read();
      if (!token_.is(close) && !accept(",")) unexpected("',' or '" + std::string(close) + "'");
    }
  }
  std::vector<Expr> expressions(std::string_view close);
  /// A name with the indices, arguments or member that follow it.
  Expr named();

  /// The builder, set to give what it makes next that place in the text, or the front end's place that is in force.
  Builder& at(Location where);
  /// Reads `@("file", line, column)`, if it is next, and puts it in force. With a doubled `@` it belongs to the
  /// operator before it or to the target of a statement, neither of which can be put in parentheses.
  void foreign_location(bool doubled = false);

  Builder& builder_;
  Token token_;
  Token next_;
  std::optional<Location> foreign_;
  int depth_ = 0;

 private:
  Expr binary(int lowest_precedence);
  Expr unary();
  Expr primary();
  Expr number(Location where, bool negative);

  Lexer lexer_;
  Location previous_end_;
};

}  // namespace kernsmith::syntax
