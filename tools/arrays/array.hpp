#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <kernsmith/type.hpp>

namespace kernsmith::tools {

using Shape = std::vector<std::int64_t>;

/// A row-major array in the program's own memory, in this machine's byte order.
struct Array {
  Type type = Type::F32;
  Shape shape;
  std::vector<std::byte> bytes;

  static Array zeros(Type type, Shape shape);

  [[nodiscard]] std::size_t size() const { return bytes.size() / size_of(type); }
  [[nodiscard]] Scalar at(std::size_t position) const;
  void set(std::size_t position, Scalar value);

  template <HostScalar T>
  [[nodiscard]] std::span<T> as() {
    return {reinterpret_cast<T*>(bytes.data()), size()};
  }
  template <HostScalar T>
  [[nodiscard]] std::span<const T> as() const {
    return {reinterpret_cast<const T*>(bytes.data()), size()};
  }
};

/// Nothing if it would not fit an i64.
std::optional<std::int64_t> byte_count(Type type, const Shape& shape);

/// Each element as `T(x)` converts it.
Array cast(const Array& array, Type to);

/// The position of the first element whose value the other type lacks.
std::optional<std::size_t> first_inexact(const Array& array, Type to);

/// "[2, 3]"
std::string shape_text(const Shape& shape);
/// The indices of the element at that row-major position, as "[1, 2]".
std::string index_text(const Shape& shape, std::size_t position);

}  // namespace kernsmith::tools
