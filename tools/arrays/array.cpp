#include "tools/arrays/array.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

namespace kernsmith::tools {

static_assert(std::endian::native == std::endian::little, "an element is copied to and from the low bytes of its bits");

Array Array::zeros(Type type, Shape shape) {
  const std::optional<std::int64_t> size = byte_count(type, shape);
  if (!size) throw std::bad_alloc();
  return {type, std::move(shape), std::vector<std::byte>(*size)};
}

Scalar Array::at(std::size_t position) const {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &bytes[position * size_of(type)], size_of(type));
  return Scalar::from_bits(type, bits);
}

void Array::set(std::size_t position, Scalar value) {
  const std::uint64_t bits = value.bits();
  std::memcpy(&bytes[position * size_of(type)], &bits, size_of(type));
}

std::optional<std::int64_t> byte_count(Type type, const Shape& shape) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  auto total = static_cast<std::int64_t>(size_of(type));
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(total, size, &total)) return std::nullopt;
  }
  return total;
}

Array cast(const Array& array, Type to) {
  Array result = Array::zeros(to, array.shape);
  for (std::size_t i = 0; i < array.size(); ++i) result.set(i, array.at(i).convert(to));
  return result;
}

std::optional<std::size_t> first_inexact(const Array& array, Type to) {
  for (std::size_t i = 0; i < array.size(); ++i) {
    if (!array.at(i).convert_exactly(to)) return i;
  }
  return std::nullopt;
}

std::string shape_text(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t size : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(size);
  return text + "]";
}

std::string index_text(const Shape& shape, std::size_t position) {
  Shape indices(shape.size());
  auto rest = static_cast<std::int64_t>(position);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = rest % shape[axis];
    rest /= shape[axis];
  }
  return shape_text(indices);
}

}  // namespace kernsmith::tools
