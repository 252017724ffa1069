#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "runtime/driver.hpp"

namespace kernsmith::runtime {

/// Every field, by its own name, with types and kinds of slot as words. The cache and manifests share it.
nlohmann::json interface_to_json(const ir::Interface& interface);
/// Throws nlohmann::json::exception or ArgumentError.
ir::Interface interface_from_json(const nlohmann::json& json);

/// A Binary as the disk cache holds it.
std::string pack_binary(const Binary& binary);
std::optional<Binary> unpack_binary(std::string_view bytes);

}  // namespace kernsmith::runtime
