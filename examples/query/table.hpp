#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <kernsmith/type.hpp>

namespace query {

struct Column {
  std::string name;
  std::variant<std::vector<std::uint8_t>, std::vector<std::int32_t>, std::vector<double>> values;
  /// A column that can be grouped by holds numbers from 0 up to this.
  std::int32_t distinct = 0;
  /// If there are any, what each of those numbers stands for.
  std::vector<std::string> labels = {};

  [[nodiscard]] kernsmith::Type type() const {
    return std::visit([]<class T>(const std::vector<T>&) { return kernsmith::type_of<T>(); }, values);
  }
};

struct Table {
  std::string name;
  std::int64_t rows = 0;
  std::vector<Column> columns;
};

/// Random rows like those of TPC-H's table. A date is a count of days since 1970.
Table generate_lineitem(std::int64_t rows);

}  // namespace query
