#include <random>

#include "table.hpp"

namespace query {

Table generate_lineitem(std::int64_t rows) {
  constexpr int first_order = 8035;  // 1992-01-01
  constexpr int today = 9298;        // 1995-06-17
  constexpr int suppliers = 1000;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run gets the same table
  const auto between = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };

  std::vector<std::int32_t> suppkey(rows), quantity(rows), shipdate(rows);
  std::vector<double> extendedprice(rows), discount(rows), tax(rows);
  std::vector<std::uint8_t> returnflag(rows), linestatus(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    suppkey[row] = between(0, suppliers - 1);
    quantity[row] = between(1, 50);
    extendedprice[row] = quantity[row] * between(90'000, 210'000) / 100.0;
    discount[row] = between(0, 10) / 100.0;
    tax[row] = between(0, 8) / 100.0;
    shipdate[row] = first_order + between(1, 2526);
    const bool has_arrived = shipdate[row] + between(1, 30) <= today;
    returnflag[row] = has_arrived ? 2 * between(0, 1) : 1;
    linestatus[row] = shipdate[row] > today;
  }

  Table table{"lineitem", rows, {}};
  table.columns.push_back({"suppkey", std::move(suppkey), suppliers});
  table.columns.push_back({"quantity", std::move(quantity), 51});
  table.columns.push_back({"extendedprice", std::move(extendedprice)});
  table.columns.push_back({"discount", std::move(discount)});
  table.columns.push_back({"tax", std::move(tax)});
  table.columns.push_back({"shipdate", std::move(shipdate)});
  table.columns.push_back({"returnflag", std::move(returnflag), 3, {"A", "N", "R"}});
  table.columns.push_back({"linestatus", std::move(linestatus), 2, {"F", "O"}});
  return table;
}

}  // namespace query
