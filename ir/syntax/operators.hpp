#pragma once

#include <optional>
#include <string_view>

#include <kernsmith/builder.hpp>

/// The Builder's enumerators from their spellings, for bindings to other languages. These throw ArgumentError.
namespace kernsmith::syntax {

UnaryOp unary_operator(std::string_view spelling);
BinaryOp binary_operator(std::string_view spelling);
/// Nothing for "=", Add for "+=", and so on.
std::optional<BinaryOp> assigning_operator(std::string_view spelling);
Attribute attribute_named(std::string_view name);

}  // namespace kernsmith::syntax
