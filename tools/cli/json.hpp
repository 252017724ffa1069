#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace kernsmith::cli {

using Json = nlohmann::ordered_json;

/// Names and paths may hold bytes that are not UTF-8, which JSON cannot.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kernsmith::cli
