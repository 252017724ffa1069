#pragma once

#include <string>
#include <variant>
#include <vector>

#include <kernsmith/device.hpp>

#include "parse.hpp"

namespace query {

/// A sum or an average of no rows has no value.
using Cell = std::variant<std::monostate, std::int64_t, double, std::string>;

/// The keys and then the aggregates, for each group that has rows, in the keys' order.
struct Result {
  std::vector<std::string> titles;
  std::vector<std::vector<Cell>> rows;
};

/// A query as one kernel, compiled for a device that has the columns. The table must outlive it.
class Prepared {
 public:
  /// `file` stands for the text in messages. Throws kernsmith::Error.
  Prepared(const std::string& text, const std::string& file, const Table& table, const kernsmith::Device& device);

  [[nodiscard]] Result run() const;
  [[nodiscard]] const kernsmith::Module& module() const { return module_; }

 private:
  kernsmith::Builder builder_;
  Query query_;
  kernsmith::Module module_;
  kernsmith::CompiledKernel kernel_;
  kernsmith::NamedArguments arguments_;
};

}  // namespace query
