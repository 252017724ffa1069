// Statements in which neighbouring threads touch elements that lie apart, while other elements lie together: those of
// a record, a row or a column. Each element that is written has one owner.

#include <algorithm>
#include <numeric>

#include "generator.hpp"

namespace kernsmith::fuzz {

Node Generator::spread_accesses(Place& at) {
  if (!has_room_for_inputs()) return make_sequence({});
  return one_of({
      {3, [&] { return records(at); }},
      {at.control == Level::Block ? 1 : 0, [&] { return shared_records(at); }},
      {at.repeats <= 5 ? 3 : 0, [&] { return row_walk(at); }},
      {program_.block[1] > 1 ? 5 : 1, [&] { return columns(at); }},
  });
}

/// Reads and writes the fields of the thread's own record, in any order.
Node Generator::records(Place& at) {
  const Type type = any_type();
  const int length = pick({2, 3, 4, 4, 5, 8, 11, 16, 19});
  const bool is_flat = chance(50);
  const auto buffer = [&](bool is_written) {
    return add_input(is_written ? "out" : "a", type,
                     is_flat ? std::vector<Extent>{{"ALL", length}} : std::vector<Extent>{{"ALL"}, {"", 1, length}},
                     is_written);
  };
  const std::string to = buffer(true);
  const std::string from = chance(40) ? to : buffer(false);
  const auto field = [&](int number) {
    return is_flat ? fmt::format("[me * {} + {}]", length, number) : fmt::format("[me, {}]", number);
  };

  // The loads come first, and then the stores, but for a few that change places or come twice.
  std::vector<int> steps(2 * static_cast<std::size_t>(length));
  std::iota(steps.begin(), steps.end(), 0);
  for (int i = pick({0, 0, 1, 2, 20}); i > 0; --i) {
    const int first = below(std::ssize(steps));
    std::swap(steps[first], steps[below(std::ssize(steps))]);
  }
  for (int i = pick({0, 0, 1, 2}); i > 0; --i) {
    const int step = below(std::ssize(steps));
    steps[below(std::ssize(steps))] = steps[step];
  }
  Node made = make_sequence({});
  std::vector<std::string> loaded{literal(type)};
  for (const int step : steps) {
    if (step < length) {
      made.parts.push_back(
          make_statement(fmt::format("let {} = {}{};", loaded.emplace_back(fresh("v")), from, field(step))));
      continue;
    }
    const std::string other = pick(loaded);
    made.parts.push_back(
        make_statement(fmt::format("{}{} = {};", to, field(step - length),
                                   combination(type, loaded[(step - length + 1) % loaded.size()], other))));
    if (chance(4) && at.depth < 4 && budget_-- > 0) made.parts.push_back(statement(at));
  }
  return made;
}

/// Pairs in a shared array, whose fields are named by constants.
Node Generator::shared_records(Place& at) {
  const Type type = any_type();
  if (!claim_shared(at, type)) return make_sequence({});
  const std::string array = fresh("s");
  const std::string slot = own_slot();
  const std::string name = fresh("v");
  const char* filling = pick({"{0}[{1}, 1] = $;\n{0}[{1}, 0] = $;", "store({0}[{1}, 0], {2}x2($, $));",
                              "store_async({0}[{1}, 0], {2}x2($, $));"});
  Node made = make_statement(
      fmt::format("shared {0}: {1}[THREADS, 2];\nbarrier();\n{2}\nbarrier();\nlet {3} = {0}[$, {4}];", array,
                  to_string(type), fmt::format(fmt::runtime(filling), array, slot, to_string(type)), name, below(2)),
      {any(at, type), any(at, type), index(at, "THREADS", Level::Thread)});
  at.values.push_back({name, type, Level::Thread});
  return made;
}

/// A loop along a row: the thread's own, or one that it shares with the threads above it or beside it.
Node Generator::row_walk(Place& at) {
  const Type type = any_type();
  const int length = pick({4, 9, 16, 17, 24, 37});
  const std::string from = add_input("a", type, {{"ALL"}, {"", 1, length}}, false);
  const std::string to = add_input("out", type, {{"ALL"}, {"", 1, length}}, true);
  const std::string sum = fresh("v");
  const std::string i = fresh("i");
  const std::string row = word({"me", "me", "col", "row", "ALL - 1 - me", "me * 7 % ALL"});
  const bool is_even = chance(75);
  const std::string first = is_even ? word({"0", "0", "K % 3"}) : word({"0", "thread_idx.y % 4"});
  const std::string left_out = is_even ? word({"K / 7", "K / 3", "K"}) : word({"row % 5", "row % 5", "t % 3"});
  std::string text = fmt::format("var {} = {};\n", sum, literal(type));
  text += fmt::format("for {} in {}..{} - {} {{\n", i, first, length, left_out);
  text += fmt::format("{} = {};\n", sum, combination(type, sum, fmt::format("{}[{}, {}]", from, row, i)));
  if (chance(70))
    text += fmt::format("{}[me, {}] {} {};\n", to, chance(80) ? i : "1", type != Type::Bool && chance(20) ? "+=" : "=",
                        sum);

  at.values.push_back({sum, type, Level::Thread, true});
  if (chance(70) || at.depth >= 4) return make_statement(text + "}");
  Place inside = at.under(is_even && chance(50) ? Level::Block : Level::Thread);
  inside.may_break = inside.may_continue = inside.control;
  inside.repeats *= length;
  return make_statement(text + "$}", {inner_body(inside)});
}

/// Elements that follow thread_idx.y, as in a transpose or a matrix that is stored by columns.
Node Generator::columns(Place& at) {
  const Type type = any_type();
  const std::string from = add_input("a", type, {{"W"}, {"H", 1, 1}}, false);
  const bool is_transposed = chance(50);
  const std::string to = is_transposed ? add_input("out", type, {{"H"}, {"W"}}, true) + "[row, col]"
                                       : add_input("out", type, {{"W"}, {"H"}}, true) + "[col, row]";
  const std::string element = from + "[col, row]";
  const std::string guard = in_range("col", "W") + " && " + in_range("row", "H");
  if (at.control != Level::Block || !claim_shared(at, type) || chance(50)) {
    const std::string other = from + word({"[col, row + 1]", "[col, 0]", "[0, row]", "[W - 1 - col, row]"});
    return make_statement(fmt::format("if {} {{\n{} = {};\n}}", guard, to, combination(type, element, other)));
  }
  return make_statement(
      fmt::format("shared {0}: {1}[BX, BY * BZ + {2}];\nbarrier();\n"
                  "{0}[thread_idx.x, thread_idx.z * BY + thread_idx.y] = {3} ? {4} : {5};\nbarrier();\n"
                  "if {3} {{\n{6} = {0}[{7}, thread_idx.z * BY + thread_idx.y];\n}}",
                  fresh("s"), to_string(type), below(2), guard, element, literal(type), to,
                  word({"thread_idx.x", "BX - 1 - thread_idx.x"})));
}

}  // namespace kernsmith::fuzz
