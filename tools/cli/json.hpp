#pragma once

#include "runtime/json.hpp"

namespace kernsmith::cli {

/// Keeps keys in the order that people should read them in.
using Json = nlohmann::ordered_json;
using runtime::json_text;

}  // namespace kernsmith::cli
