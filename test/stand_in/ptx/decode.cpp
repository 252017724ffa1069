#include <algorithm>
#include <optional>

#include "program.hpp"

namespace ptx {
namespace {

struct KnownInstruction {
  std::string_view name;
  std::string_view modifiers;
};

constexpr KnownInstruction known_instructions[] = {
#define PTX_INSTRUCTION(enumerator, name, modifiers) {name, " " modifiers " "},
#include "instructions.def"
};

constexpr std::string_view modifier_names[] = {
#define PTX_MODIFIER(enumerator, name) name,
#include "instructions.def"
};

bool names_no_rounding(const Instruction& inst) {
  return inst.types[0].is_float() && inst.guard.kind == Operand::Kind::Sink && !inst.has(Modifier::Rn) &&
         !inst.has(Modifier::Rz) && !inst.has(Modifier::Rm) && !inst.has(Modifier::Rp) && !inst.has(Modifier::Sat);
}

bool writes(const Instruction& inst, const Operand& operand) {
  return operand.kind == Operand::Kind::Register && std::ranges::any_of(inst.results, [&](const Operand& result) {
           return result.kind == Operand::Kind::Register && result.index == operand.index;
         });
}

/// The `mul` that gave `value` in the straight code before `use`, if its factors are still in their registers.
const Instruction* product_before(const std::vector<Instruction>& code, const std::vector<bool>& is_target,
                                  std::size_t use, const Operand& value) {
  for (std::size_t at = use; at > 0 && !is_target[at]; --at) {
    const Instruction& mul = code[at - 1];
    if (!writes(mul, value)) continue;
    if (mul.opcode != Opcode::Mul || !names_no_rounding(mul)) return nullptr;
    for (std::size_t between = at - 1; between < use; ++between) {
      if (writes(code[between], mul.sources[0]) || writes(code[between], mul.sources[1])) return nullptr;
    }
    return &mul;
  }
  return nullptr;
}

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  if (name == "pred") return Type{Type::Kind::Predicate, 1};
  Type type;
  type.paired = name.ends_with("x2");
  if (type.paired) name.remove_suffix(2);
  if (name == "bf16") return Type{Type::Kind::BrainFloat, 16, type.paired};
  const std::size_t kind = name.empty() ? std::string_view::npos : std::string_view("busf").find(name[0]);
  if (kind == std::string_view::npos) return std::nullopt;
  type.kind = static_cast<Type::Kind>(static_cast<std::size_t>(Type::Kind::Bits) + kind);
  for (const int bits : {8, 16, 32, 64}) {
    if (name.substr(1) == std::to_string(bits)) type.bits = bits;
  }
  return type.bits == 0 ? std::nullopt : std::optional(type);
}

Instruction decode(std::string_view mnemonic) {
  const auto unknown = [&] {
    return Invalid("the stand-in driver does not know the instruction `" + std::string(mnemonic) + "`");
  };
  std::size_t end = mnemonic.find('.');
  const auto* known = std::ranges::find(known_instructions, mnemonic.substr(0, end), &KnownInstruction::name);
  if (known == std::end(known_instructions)) throw unknown();

  Instruction inst;
  inst.opcode = static_cast<Opcode>(known - known_instructions);
  std::size_t types = 0;
  while (end != std::string_view::npos) {
    const std::size_t start = end + 1;
    end = mnemonic.find('.', start);
    std::string_view word = mnemonic.substr(start, end - start);
    if (word == "shared::cta") word = "shared";
    if (const auto type = type_named(word); type && types < inst.types.size()) {
      inst.types[types++] = *type;
    } else if (known->modifiers.find(" " + std::string(word) + " ") == std::string_view::npos) {
      throw unknown();
    } else if (const auto* name = std::ranges::find(modifier_names, word); name != std::end(modifier_names)) {
      inst.set(static_cast<Modifier>(name - modifier_names));
    }
  }
  if (inst.opcode == Opcode::Mma && !mnemonic.starts_with("mma.sync.aligned.m16n8k16.row.col.")) throw unknown();
  if (types == 1) inst.types[1] = inst.types[0];
  if (types == 0 && inst.opcode <= Opcode::Red && inst.opcode != Opcode::Isspacep) throw unknown();
  return inst;
}

void fuse_where_allowed(std::vector<Instruction>& code) {
  std::vector<bool> is_target(code.size() + 1);
  for (const Instruction& inst : code) {
    if (inst.opcode == Opcode::Call) continue;
    for (const std::uint32_t target : inst.targets) is_target[target] = true;
  }
  for (std::size_t at = 0; at < code.size(); ++at) {
    Instruction& sum = code[at];
    if ((sum.opcode != Opcode::Add && sum.opcode != Opcode::Sub) || !names_no_rounding(sum)) continue;
    for (std::size_t side = 0; side < 2; ++side) {
      const Instruction* mul = product_before(code, is_target, at, sum.sources[side]);
      if (mul == nullptr) continue;
      sum.sources = {mul->sources[0], mul->sources[1], sum.sources[1 - side]};
      if (sum.opcode == Opcode::Sub) sum.sources[side == 0 ? 2 : 0].negated = true;
      sum.opcode = Opcode::Fma;
      break;
    }
  }
}

}  // namespace ptx
