#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace kernsmith {

/// The type of a scalar, or of a buffer's elements.
enum class Type : std::uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

/// What a kernel may do with a buffer.
enum class Access : std::uint8_t { In, Out, InOut };

/// The spelling in the language, such as "f32" or "inout".
std::string_view to_string(Type type);
std::string_view to_string(Access access);
std::optional<Type> type_named(std::string_view name);

constexpr bool is_float(Type type) { return type >= Type::F16; }
constexpr bool is_integer(Type type) { return type >= Type::I8 && type <= Type::U64; }
constexpr bool is_signed_integer(Type type) { return type >= Type::I8 && type <= Type::I64; }

/// Bytes in memory.
constexpr std::size_t size_of(Type type) {
  constexpr std::size_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<std::size_t>(type)];
}

/// A C++ type that has a counterpart in the language.
template <class T>
concept HostScalar = std::is_arithmetic_v<T> && sizeof(T) <= 8;

template <HostScalar T>
constexpr Type type_of() {
  if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
    return Type::Bool;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? Type::F32 : Type::F64;
  } else {
    constexpr Type narrowest = std::is_signed_v<T> ? Type::I8 : Type::U8;
    return static_cast<Type>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  }
}

/// One value of any type, held as its bits.
class Scalar {
 public:
  Scalar() = default;

  template <HostScalar T>
  Scalar(T value) : type_(type_of<T>()) {
    if constexpr (std::is_same_v<T, float>) {
      bits_ = std::bit_cast<std::uint32_t>(value);
    } else if constexpr (std::is_same_v<T, double>) {
      bits_ = std::bit_cast<std::uint64_t>(value);
    } else {
      bits_ = static_cast<std::uint64_t>(value) & (~std::uint64_t{0} >> (64 - 8 * sizeof(T)));
    }
  }

  /// Bits past the type's width are dropped. Any non-zero byte is a true `bool`.
  static Scalar from_bits(Type type, std::uint64_t bits) {
    Scalar value;
    value.type_ = type;
    value.bits_ = bits & (~std::uint64_t{0} >> (64 - 8 * size_of(type)));
    if (type == Type::Bool) value.bits_ = value.bits_ != 0;
    return value;
  }

  /// Reads a literal of the language, with an optional sign, as that type. Throws ArgumentError with the cause.
  static Scalar parse(Type type, std::string_view text);

  [[nodiscard]] Type type() const { return type_; }
  /// Zero-extended.
  [[nodiscard]] std::uint64_t bits() const { return bits_; }

  /// As the language's `T(x)`.
  [[nodiscard]] Scalar convert(Type to) const;
  /// The same value in another type, if that type has it. NaN stays NaN.
  [[nodiscard]] std::optional<Scalar> convert_exactly(Type to) const;

  template <HostScalar T>
  [[nodiscard]] T as() const {
    const std::uint64_t bits = type_ == type_of<T>() ? bits_ : convert(type_of<T>()).bits_;
    if constexpr (std::is_same_v<T, float>) {
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    } else if constexpr (std::is_same_v<T, double>) {
      return std::bit_cast<double>(bits);
    } else {
      return static_cast<T>(bits);
    }
  }

  /// The shortest digits that read back, in any locale: `true`, `-3`, `0.1`, `2.0`, `1e+20`, `inf`, `nan`.
  [[nodiscard]] std::string to_string() const;

  /// Compares the type and the bits, so a NaN equals itself and 0.0 differs from -0.0.
  bool operator==(const Scalar&) const = default;

 private:
  Type type_ = Type::I32;
  std::uint64_t bits_ = 0;
};

}  // namespace kernsmith
