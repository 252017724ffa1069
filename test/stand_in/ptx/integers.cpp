#include <algorithm>
#include <bit>
#include <cmath>

#include "arithmetic.hpp"

namespace ptx {
namespace {

using U64 = std::uint64_t;
using Wide = __int128;
using M = Modifier;

Wide exact(Type type, U64 value) {
  return type.is_signed() ? Wide{static_cast<std::int64_t>(type.extend(value))} : Wide{type.extend(value)};
}

U64 low_bits(U64 value, unsigned count) { return count >= 64 ? value : value & ((U64{1} << count) - 1); }

template <class T>
bool relation_holds(const Instruction& inst, T a, T b) {
  if (inst.has(M::Eq) || inst.has(M::Equ)) return a == b;
  if (inst.has(M::Ne) || inst.has(M::Neu)) return a != b;
  if (inst.has(M::Lt) || inst.has(M::Ltu) || inst.has(M::Lo)) return a < b;
  if (inst.has(M::Le) || inst.has(M::Leu) || inst.has(M::Ls)) return a <= b;
  if (inst.has(M::Gt) || inst.has(M::Gtu) || inst.has(M::Hi)) return a > b;
  if (inst.has(M::Ge) || inst.has(M::Geu) || inst.has(M::Hs)) return a >= b;
  return inst.has(M::Num);
}

bool compare(const Instruction& inst, Type type, U64 a, U64 b) {
  if (!type.is_float()) return relation_holds(inst, exact(type, a), exact(type, b));
  const long double x = read_float(inst, type, a);
  const long double y = read_float(inst, type, b);
  if (!std::isunordered(x, y)) return relation_holds(inst, x, y);
  return std::ranges::any_of(std::array{M::Equ, M::Neu, M::Ltu, M::Leu, M::Gtu, M::Geu, M::Nan},
                             [&](M unordered) { return inst.has(unordered); });
}

bool join(const Instruction& inst, bool value, U64 other) {
  const bool c = (other & 1) != 0;
  return inst.has(M::And) ? value && c : inst.has(M::Or) ? value || c : inst.has(M::Xor) ? value != c : value;
}

/// Bit 0 is for the first destination, and bit 1 for the second.
U64 set_predicates(const Instruction& inst, const Values& in) {
  const Type type{inst.types[0].kind, inst.types[0].bits};
  const bool first = compare(inst, type, in[0], in[1]);
  const bool second = inst.types[0].paired ? compare(inst, type, in[0] >> type.bits, in[1] >> type.bits) : !first;
  return U64{join(inst, first, in[2])} | U64{join(inst, second, in[2])} << 1;
}

U64 product(const Instruction& inst, Type type, U64 a, U64 b) {
  const auto full = static_cast<unsigned __int128>(exact(type, a)) * static_cast<unsigned __int128>(exact(type, b));
  return static_cast<U64>(inst.has(M::Hi) ? full >> type.bits : full);
}

U64 add_with_carry(const Instruction& inst, Type type, U64 a, U64 b, bool carry_in, bool& carry) {
  const Wide sum = Wide{low_bits(a, type.bits)} + low_bits(b, type.bits) + carry_in;
  if (inst.has(M::Carry)) carry = (sum >> type.bits) != 0;
  return static_cast<U64>(sum);
}

U64 subtract_with_borrow(const Instruction& inst, Type type, U64 a, U64 b, bool borrow, bool& carry) {
  const Wide difference = Wide{low_bits(a, type.bits)} - low_bits(b, type.bits) - borrow;
  if (inst.has(M::Carry)) carry = difference < 0;
  return static_cast<U64>(difference);
}

U64 saturate_s32(Wide value) { return static_cast<U64>(std::clamp<Wide>(value, INT32_MIN, INT32_MAX)); }

U64 extract_field(Type type, U64 value, unsigned position, unsigned length) {
  const unsigned top = type.bits - 1;
  const bool sign = type.is_signed() && length != 0 && (value >> std::min(position + length - 1, top) & 1) != 0;
  U64 field = 0;
  for (unsigned i = 0; i <= top; ++i) {
    field |= (i < length && position + i <= top ? value >> (position + i) & 1 : U64{sign}) << i;
  }
  return field;
}

U64 insert_field(Type type, U64 field, U64 into, unsigned position, unsigned length) {
  if (position >= type.bits) return into;
  const U64 mask = low_bits(~U64{0}, length) << position;
  return (into & ~mask) | (field << position & mask);
}

U64 permute(U64 bytes, U64 selectors) {
  U64 result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    const U64 selector = selectors >> (4 * i);
    U64 byte = bytes >> (8 * (selector & 7)) & 0xFF;
    if ((selector & 8) != 0) byte = byte >= 0x80 ? 0xFF : 0;
    result |= byte << (8 * i);
  }
  return result;
}

U64 dot_product(const Instruction& inst, const Values& in) {
  const unsigned terms = inst.opcode == Opcode::Dp4a ? 4 : 2;
  const Type left{inst.types[0].kind, static_cast<std::uint8_t>(32 / terms)};
  const Type right{inst.types[1].kind, 8};
  const U64 bytes = inst.has(M::Hi) ? in[1] >> 16 : in[1];
  U64 sum = in[2];
  for (unsigned i = 0; i < terms; ++i) sum += left.extend(in[0] >> (i * left.bits)) * right.extend(bytes >> (8 * i));
  return sum;
}

U64 compute_integer(const Instruction& inst, Type type, const Values& in, bool& carry) {
  const Wide a = exact(type, in[0]);
  const Wide b = exact(type, in[1]);
  const U64 raw = low_bits(in[0], type.bits);
  const auto shift = static_cast<std::uint32_t>(in[1]);
  switch (inst.opcode) {
    case Opcode::Add:
      return inst.has(M::Sat) ? saturate_s32(a + b) : add_with_carry(inst, type, in[0], in[1], false, carry);
    case Opcode::Sub:
      return inst.has(M::Sat) ? saturate_s32(a - b) : subtract_with_borrow(inst, type, in[0], in[1], false, carry);
    case Opcode::Addc: return add_with_carry(inst, type, in[0], in[1], carry, carry);
    case Opcode::Subc: return subtract_with_borrow(inst, type, in[0], in[1], carry, carry);
    case Opcode::Mul: return product(inst, type, in[0], in[1]);
    case Opcode::Mad:
      if (inst.has(M::Wide)) return product(inst, type, in[0], in[1]) + in[2];
      return add_with_carry(inst, type, product(inst, type, in[0], in[1]), in[2], false, carry);
    case Opcode::Madc: return add_with_carry(inst, type, product(inst, type, in[0], in[1]), in[2], carry, carry);
    // The manual leaves a division by zero to the machine; this is not the language's answer.
    case Opcode::Div: return b == 0 ? ~U64{0} : static_cast<U64>(a / b);
    case Opcode::Rem: return b == 0 ? ~U64{0} : static_cast<U64>(a % b);
    case Opcode::Abs: return a < 0 ? -a : a;
    case Opcode::Neg: return -a;
    case Opcode::Min: return inst.has(M::Relu) ? std::max<Wide>(0, std::min(a, b)) : std::min(a, b);
    case Opcode::Max: return inst.has(M::Relu) ? std::max<Wide>(0, std::max(a, b)) : std::max(a, b);
    case Opcode::Sad: return in[2] + (a < b ? b - a : a - b);
    case Opcode::Dp2a:
    case Opcode::Dp4a: return dot_product(inst, in);
    case Opcode::Popc: return std::popcount(raw);
    case Opcode::Clz: return type.bits - std::bit_width(raw);
    case Opcode::Bfind: {
      const unsigned width = std::bit_width(static_cast<U64>(a < 0 ? ~a : a));
      return width == 0 ? 0xFFFFFFFF : inst.has(M::ShiftAmount) ? type.bits - width : width - 1;
    }
    case Opcode::Brev: {
      U64 reversed = 0;
      for (unsigned i = 0; i < type.bits; ++i) reversed = reversed << 1 | (raw >> i & 1);
      return reversed;
    }
    case Opcode::Bfe: return extract_field(type, raw, in[1] & 0xFF, in[2] & 0xFF);
    case Opcode::Bfi: return insert_field(type, in[0], in[1], in[2] & 0xFF, in[3] & 0xFF);
    case Opcode::And: return in[0] & in[1];
    case Opcode::Or: return in[0] | in[1];
    case Opcode::Xor: return in[0] ^ in[1];
    case Opcode::Not: return ~in[0];
    case Opcode::Lop3: {
      U64 result = 0;
      for (unsigned row = 0; row < 8; ++row) {
        const auto side = [&](unsigned which) { return (row >> (2 - which) & 1) != 0 ? in[which] : ~in[which]; };
        if ((in[3] >> row & 1) != 0) result |= side(0) & side(1) & side(2);
      }
      return result;
    }
    case Opcode::Shf: {
      const auto count = static_cast<std::uint32_t>(in[2]);
      const unsigned by = inst.has(M::Clamp) ? std::min(count, 32U) : count % 32;
      return inst.has(M::Left) ? (in[1] << 32 | raw) << by >> 32 : (in[1] << 32 | raw) >> by;
    }
    case Opcode::Shl: return shift >= type.bits ? 0 : raw << shift;
    case Opcode::Shr: return a >> std::min<unsigned>(shift, type.bits);
    case Opcode::Prmt: return permute(in[1] << 32 | raw, in[2]);
    default: throw Invalid("`" + inst.text + "` is not defined on integers");
  }
}

}  // namespace

std::uint64_t compute(const Instruction& inst, const Values& in, bool& carry) {
  const Type type{inst.types[0].kind, inst.types[0].bits};
  const auto pair = [&](U64 high, U64 low) { return high << type.bits | low_bits(low, type.bits); };
  switch (inst.opcode) {
    case Opcode::Setp: return set_predicates(inst, in);
    case Opcode::Set:
      if (inst.types[1].paired || type.bits != 32) throw Invalid("the stand-in does not know `" + inst.text + "`");
      if (!join(inst, compare(inst, inst.types[1], in[0], in[1]), in[2])) return 0;
      return type.is_float() ? std::bit_cast<std::uint32_t>(1.0F) : 0xFFFFFFFF;
    case Opcode::Selp: return (in[2] & 1) != 0 ? in[0] : in[1];
    case Opcode::Cvt:
      if (inst.types[0].paired) return pair(convert(inst, type, in[0]), convert(inst, type, in[1]));
      return convert(inst, type, in[0]);
    default: break;
  }
  const auto one = [&](const Values& values) {
    return type.is_float() ? compute_float(inst, type, values) : compute_integer(inst, type, values, carry);
  };
  if (!inst.types[0].paired) return one(in);
  return pair(one({in[0] >> type.bits, in[1] >> type.bits, in[2] >> type.bits}), one(in));
}

std::uint64_t combine(const Instruction& inst, std::uint64_t a, std::uint64_t b, bool flush_denormals) {
  constexpr std::pair<M, Opcode> operations[] = {{M::Add, Opcode::Add}, {M::Min, Opcode::Min}, {M::Max, Opcode::Max},
                                                 {M::And, Opcode::And}, {M::Or, Opcode::Or},   {M::Xor, Opcode::Xor}};
  for (const auto& [modifier, opcode] : operations) {
    if (!inst.has(modifier)) continue;
    Instruction plain;
    plain.opcode = opcode;
    plain.types = inst.types;
    plain.sources.resize(2);
    if (flush_denormals) plain.set(M::Ftz);
    bool carry = false;
    return compute(plain, {a, b}, carry);
  }
  return b;
}

}  // namespace ptx
