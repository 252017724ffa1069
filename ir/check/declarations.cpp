// Constants, constant arrays and types.

#include <algorithm>

#include <fmt/core.h>

#include "ir/check/checker.hpp"
#include "ir/limits.hpp"
#include "ir/spelling.hpp"
#include "ir/syntax/number.hpp"

namespace kernsmith::check {

using ir::quote;

namespace {

constexpr std::uint8_t vector_widths[] = {2, 4, 8, 16};

std::optional<ValueType> builtin_type(std::string_view text) {
  const std::size_t x = text.find('x');
  const std::optional<Type> scalar = kernsmith::type_named(text.substr(0, x));
  if (!scalar) return std::nullopt;
  if (x == std::string_view::npos) return ValueType{*scalar};
  for (const std::uint8_t lanes : vector_widths) {
    if (text.substr(x + 1) == std::to_string(lanes)) return ValueType{*scalar, lanes};
  }
  return std::nullopt;
}

std::string type_hint(std::string_view text, std::vector<std::string> known) {
  constexpr std::pair<std::string_view, std::string_view> from_c[] = {
      {"float", "f32"}, {"double", "f64"}, {"half", "f16"}, {"int", "i32"}, {"uint", "u32"}, {"long", "i64"}};
  for (const auto& [theirs, ours] : from_c) {
    if (text == theirs) return fmt::format("; did you mean '{}'?", ours);
  }
  for (int i = 0; i <= static_cast<int>(Type::F64); ++i) known.emplace_back(to_string(static_cast<Type>(i)));
  return ir::did_you_mean(text, known);
}

}  // namespace

const Binding& Checker::constant(const Item& item) {
  if (const auto known = constant_values_.find(&item); known != constant_values_.end()) return known->second;
  const Temporarily outside(frame_, &top_frame_);
  if (!in_progress_.insert(&item).second) {
    error(item.where, fmt::format("the constant {} depends on itself", quote(name(item.name))));
    return constant_values_[&item];
  }
  const Temporarily strict(needs_constant_, true);
  const std::size_t terms_before = terms_.size();
  Binding binding = item.kind == Item::Kind::Constant ? evaluate_constant(item) : evaluate_constant_array(item);
  terms_.resize(terms_before);
  binding.where = item.where;
  in_progress_.erase(&item);
  return constant_values_.try_emplace(&item, std::move(binding)).first->second;
}

Binding Checker::evaluate_constant(const Item& item) {
  const Term* initial = value(item.value);
  const std::optional<ValueType> declared = item.type == none ? initial->type : type(item.type);
  if (!declared || initial->is_error()) return {};
  if (item.type == none && initial->kind == Term::Kind::Open) {
    if (initial->open.fault == nullptr) return {.kind = Binding::Kind::Open, .open = initial->open};
    error(initial->open.fault_at, initial->open.fault);
    return {};
  }
  if (!accepts(initial, *declared, quote(name(item.name)))) return {};
  std::optional<std::vector<Scalar>> lanes = evaluate(initial, *declared, "the value of a 'const'");
  if (!lanes) return {};
  return {.kind = Binding::Kind::Constant, .type = *declared, .scalars = std::move(*lanes)};
}

Binding Checker::evaluate_constant_array(const Item& item) {
  const std::optional<ValueType> element = type(item.type);
  if (!element) return {};
  const std::optional<std::vector<std::int64_t>> sizes = array_sizes(item.operands, *element, item.where);
  if (!sizes) return {};
  ir::Table table{.name = name(item.name), .type = element->scalar};
  if (!flatten_list(item.value, std::span(*sizes).first(item.operands.size()), *element, table.elements)) return {};
  return {.kind = Binding::Kind::Array,
          .type = *element,
          .role = "a constant array",
          .rank = item.operands.size(),
          .table = std::make_shared<const ir::Table>(std::move(table)),
          .table_sizes = *sizes};
}

bool Checker::flatten_list(NodeId id, std::span<const std::int64_t> sizes, ValueType type,
                           std::vector<std::uint64_t>& out) {
  const Node& node = tree_[id];
  if (sizes.empty()) {
    const std::size_t terms_before = terms_.size();
    const Term* element = value(id);
    const auto lanes = accepts(element, type, "an element") ? evaluate(element, type, "an element") : std::nullopt;
    terms_.resize(terms_before);
    if (!lanes) return false;
    for (const Scalar lane : *lanes) out.push_back(lane.bits());
    return true;
  }
  if (node.kind != Node::Kind::List) {
    error(node.where, fmt::format("expected a list of {} elements in brackets", sizes[0]));
    return false;
  }
  if (std::ssize(node.operands) != sizes[0]) {
    error(node.where,
          fmt::format("this list has {} elements, but its axis has size {}", node.operands.size(), sizes[0]));
    return false;
  }
  bool is_whole = true;
  for (const NodeId inner : node.operands) is_whole &= flatten_list(inner, sizes.subspan(1), type, out);
  return is_whole;
}

bool Checker::names_a_type(std::string_view text) const {
  if (frame_->types.contains(text)) return true;
  const auto declared = callables_.find(text);
  return declared != callables_.end() ? declared->second->kind == Item::Kind::Alias : builtin_type(text).has_value();
}

std::optional<ValueType> Checker::type_named(std::string_view text, Location where) {
  if (const auto inferred = frame_->types.find(text); inferred != frame_->types.end()) return inferred->second;
  const auto declared = callables_.find(text);
  if (declared == callables_.end()) {
    if (const std::optional<ValueType> builtin = builtin_type(text)) return builtin;
    std::vector<std::string> aliases;
    for (const auto& [each, item] : callables_) {
      if (item->kind == Item::Kind::Alias) aliases.emplace_back(each);
    }
    error(where, "unknown type " + quote(text) + type_hint(text, aliases));
    return std::nullopt;
  }
  const Item& item = *declared->second;
  if (item.kind != Item::Kind::Alias) {
    error(where, quote(text) + " is a function, not a type");
    return std::nullopt;
  }
  if (const auto known = alias_values_.find(&item); known != alias_values_.end()) return known->second;
  const Temporarily outside(frame_, &top_frame_);
  if (!in_progress_.insert(&item).second) {
    error(item.where, fmt::format("the type {} depends on itself", quote(text)));
    return std::nullopt;
  }
  const auto nesting = deeper(where);
  const std::optional<ValueType> aliased = type(item.type);
  in_progress_.erase(&item);
  return alias_values_[&item] = aliased;
}

std::optional<ValueType> Checker::type(NodeId id) {
  const Node& node = tree_[id];
  if (node.kind == Node::Kind::Name) return type_named(name(node.name), node.where);
  if (node.kind != Node::Kind::Call || name(node.name) != "vec" || node.operands.size() != 2) {
    error(node.where, "expected a type, such as f32, f32x4 or vec(T, 4)");
    return std::nullopt;
  }
  const std::optional<ValueType> element = type(node.operands[0]);
  const std::optional<ir::Int128> lanes = constant_integer(node.operands[1], "a vector's length");
  if (!element || !lanes) return std::nullopt;
  // A length of 1 gives the scalar, so that a tuner can try it beside the others.
  if (element->lanes == 1 && (lanes == 1 || std::ranges::find(vector_widths, *lanes) != std::end(vector_widths))) {
    return ValueType{element->scalar, static_cast<std::uint8_t>(*lanes)};
  }
  error(node.where, "a vector has 2, 4, 8 or 16 scalar elements");
  return std::nullopt;
}

std::optional<std::vector<std::int64_t>> Checker::array_sizes(const std::vector<NodeId>& dims, ValueType type,
                                                              Location where) {
  if (dims.empty() || dims.size() > limits::axes) {
    error(where, fmt::format("an array has 1 to {} axes, not {}", limits::axes, dims.size()));
    return std::nullopt;
  }
  std::vector<std::int64_t> sizes;
  double bytes = static_cast<double>(size_of(type.scalar) * type.lanes);
  for (const NodeId dim : dims) {
    const std::optional<ir::Int128> size = constant_integer(dim, "an array's size");
    if (!size) return std::nullopt;
    if (*size < 1) {
      error(tree_[dim].where, "an array's size must be at least 1, not " + syntax::integer_text(*size));
      return std::nullopt;
    }
    bytes *= static_cast<double>(*size);
    sizes.push_back(static_cast<std::int64_t>(*size));
  }
  if (bytes > limits::array_bytes) {
    error(where, fmt::format("this array takes {:.0f} bytes, past the limit of {}", bytes, limits::array_bytes));
    return std::nullopt;
  }
  if (type.lanes > 1) sizes.push_back(type.lanes);
  return sizes;
}

}  // namespace kernsmith::check
