#include "ir/check/open_value.hpp"

#include <algorithm>

#include "ir/syntax/number.hpp"
#include "ir/typed/float_format.hpp"

namespace kernsmith::check {
namespace {

using ir::Int128;

constexpr const char* too_large = "this constant is too large: integers stop at 2^127";

const char* fold_integers(BinaryOp op, Int128 a, Int128 b, Int128& result) {
  const auto checked = [](bool overflows) { return overflows ? too_large : nullptr; };
  switch (op) {
    case BinaryOp::Add: return checked(__builtin_add_overflow(a, b, &result));
    case BinaryOp::Sub: return checked(__builtin_sub_overflow(a, b, &result));
    case BinaryOp::Mul: return checked(__builtin_mul_overflow(a, b, &result));
    case BinaryOp::Div:
    case BinaryOp::Rem:
      if (b == 0) return "this constant divides by zero";
      if (b == -1) return fold_integers(BinaryOp::Mul, a, op == BinaryOp::Div ? -1 : 0, result);
      result = op == BinaryOp::Div ? a / b : a % b;
      return nullptr;
    case BinaryOp::Shl:
    case BinaryOp::Shr: {
      if (b < 0) return "this constant shifts by a negative count";
      const int count = static_cast<int>(std::min<Int128>(b, 127));
      result = op == BinaryOp::Shr ? a >> count : a << count;
      return checked(op == BinaryOp::Shl && a != 0 && (b > 127 || result >> count != a));
    }
    case BinaryOp::BitAnd: result = a & b; return nullptr;
    case BinaryOp::BitOr: result = a | b; return nullptr;
    default: result = a ^ b; return nullptr;
  }
}

template <class T>
bool holds(BinaryOp op, T a, T b) {
  switch (op) {
    case BinaryOp::Eq: return a == b;
    case BinaryOp::Ne: return a != b;
    case BinaryOp::Lt: return a < b;
    case BinaryOp::Le: return a <= b;
    case BinaryOp::Gt: return a > b;
    default: return a >= b;
  }
}

}  // namespace

double OpenValue::as_real() const { return is_real ? real : convert(Type::F64).as<double>(); }

std::string OpenValue::to_string() const { return is_real ? Scalar(real).to_string() : syntax::integer_text(integer); }

Scalar OpenValue::convert(Type to) const {
  if (is_real) return Scalar(real).convert(to);
  if (to == Type::Bool) return integer != 0;
  const auto bits = static_cast<ir::UInt128>(integer);
  if (is_float(to)) return ir::round_to_float(to, integer < 0, integer < 0 ? -bits : bits, 0);
  return Scalar::from_bits(to, static_cast<std::uint64_t>(bits));
}

OpenValue fold(BinaryOp op, const OpenValue& left, const OpenValue& right, ir::Location where) {
  const OpenValue& faulty = left.fault != nullptr ? left : right;
  OpenValue result{.is_real = left.is_real || right.is_real, .fault = faulty.fault, .fault_at = faulty.fault_at};
  if (result.fault != nullptr) return result;
  if (result.is_real) {
    const double a = left.as_real();
    const double b = right.as_real();
    result.real = op == BinaryOp::Add ? a + b : op == BinaryOp::Sub ? a - b : op == BinaryOp::Mul ? a * b : a / b;
  } else {
    result.fault = fold_integers(op, left.integer, right.integer, result.integer);
    result.fault_at = where;
  }
  return result;
}

bool compare(BinaryOp op, const OpenValue& left, const OpenValue& right) {
  if (left.is_real || right.is_real) return holds(op, left.as_real(), right.as_real());
  return holds(op, left.integer, right.integer);
}

}  // namespace kernsmith::check
