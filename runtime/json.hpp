#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace kernsmith::runtime {

using Json = nlohmann::json;

/// A name may hold bytes that are not UTF-8, which JSON cannot: they become U+FFFD.
template <class AnyJson = Json>
std::string json_text(const AnyJson& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kernsmith::runtime
