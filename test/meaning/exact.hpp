#pragma once

#include <cstdint>

#define MPFR_USE_INTMAX_T
#define MPFR_USE_NO_MACRO  // its macros do not take a Real
#include <mpfr.h>

#include <kernsmith/type.hpp>

/// Answers from MPFR and GMP. Nothing here uses the library's own arithmetic or conversions.
namespace kernsmith::exact {

/// A number with enough bits that a sum or a product of the language's floats is exact.
class Real {
 public:
  static constexpr mpfr_prec_t exact_bits = 4400;

  explicit Real(mpfr_prec_t bits = exact_bits) { mpfr_init2(value_, bits); }
  /// The true value of an integer, a bool or a float.
  explicit Real(Scalar value);
  Real(const Real&) = delete;
  Real& operator=(const Real&) = delete;
  ~Real() { mpfr_clear(value_); }

  operator mpfr_ptr() { return value_; }
  operator mpfr_srcptr() const { return value_; }

  /// As the language's `T(x)` takes a float: rounded once to a float, or truncated and saturated to an integer.
  [[nodiscard]] Scalar to(Type type) const;
  /// The low bits of a whole number.
  [[nodiscard]] Scalar wrapped(Type type) const;

 private:
  mpfr_t value_;
};

struct FloatFormat {
  int fraction_bits;
  int exponent_bits;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  /// Of the last bit of a denormal.
  [[nodiscard]] int least_exponent() const { return 1 - bias() - fraction_bits; }
};

FloatFormat format_of(Type type);

bool is_nan(Scalar value);

}  // namespace kernsmith::exact
