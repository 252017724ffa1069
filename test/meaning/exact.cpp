#include "exact.hpp"

#include <algorithm>

namespace kernsmith::exact {
namespace {

int width_of(Type type) { return 8 * static_cast<int>(size_of(type)); }
std::uint64_t ones(int count) { return ~std::uint64_t{0} >> (64 - count); }

}  // namespace

FloatFormat format_of(Type type) {
  switch (type) {
    case Type::F16: return {10, 5};
    case Type::BF16: return {7, 8};
    case Type::F32: return {23, 8};
    default: return {52, 11};
  }
}

bool is_nan(Scalar value) { return mpfr_nan_p(Real(value)) != 0; }

Real::Real(Scalar value) : Real(64) {
  const int width = width_of(value.type());
  const std::uint64_t bits = value.bits();
  const bool is_negative = bits >> (width - 1) != 0 && (is_signed_integer(value.type()) || is_float(value.type()));
  if (!is_float(value.type())) {
    mpfr_set_uj(value_, is_negative ? -bits & ones(width) : bits, MPFR_RNDN);
  } else {
    const FloatFormat format = format_of(value.type());
    const std::uint64_t fraction = bits & ones(format.fraction_bits);
    const auto exponent = static_cast<int>(bits >> format.fraction_bits & ones(format.exponent_bits));
    if (exponent != 2 * format.bias() + 1) {
      const std::uint64_t leading = exponent == 0 ? 0 : std::uint64_t{1} << format.fraction_bits;
      mpfr_set_uj_2exp(value_, leading | fraction, format.least_exponent() + std::max(exponent - 1, 0), MPFR_RNDN);
    } else if (fraction == 0) {
      mpfr_set_inf(value_, 1);
    }
  }
  mpfr_setsign(value_, value_, is_negative, MPFR_RNDN);
}

Scalar Real::to(Type type) const {
  if (type == Type::Bool) return mpfr_zero_p(value_) == 0;
  const int width = width_of(type);
  if (is_signed_integer(type)) {
    const auto most = static_cast<std::intmax_t>(ones(width - 1));
    return Scalar::from_bits(type, std::clamp(mpfr_get_sj(value_, MPFR_RNDZ), -most - 1, most));
  }
  if (is_integer(type))
    return Scalar::from_bits(type, std::min<std::uint64_t>(mpfr_get_uj(value_, MPFR_RNDZ), ones(width)));

  const FloatFormat format = format_of(type);
  const std::uint64_t infinity = ones(format.exponent_bits) << format.fraction_bits;
  if (mpfr_nan_p(value_) != 0) return Scalar::from_bits(type, ones(width - 1));
  std::uint64_t magnitude = mpfr_zero_p(value_) != 0 ? 0 : infinity;
  if (mpfr_regular_p(value_) != 0 && mpfr_get_exp(value_) <= format.bias() + 1) {
    // Count units of the last place. A carry out of the fraction raises the exponent, up to infinity.
    const long unit = std::max<long>(mpfr_get_exp(value_) - 1 - format.fraction_bits, format.least_exponent());
    Real units(mpfr_get_prec(value_));
    mpfr_mul_2si(units, value_, -unit, MPFR_RNDN);
    mpfr_abs(units, units, MPFR_RNDN);
    magnitude = mpfr_get_uj(units, MPFR_RNDN) +
                (static_cast<std::uint64_t>(unit - format.least_exponent()) << format.fraction_bits);
  }
  return Scalar::from_bits(type, magnitude | std::uint64_t{mpfr_signbit(value_) != 0} << (width - 1));
}

Scalar Real::wrapped(Type type) const {
  mpz_t whole;
  mpz_init(whole);
  mpfr_get_z(whole, value_, MPFR_RNDZ);
  mpz_fdiv_r_2exp(whole, whole, 64);
  const std::uint64_t bits = mpz_get_ui(whole);
  mpz_clear(whole);
  return Scalar::from_bits(type, bits);
}

}  // namespace kernsmith::exact
