#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <kernsmith/type.hpp>

namespace kernsmith::ref {

/// Takes the bits of a C function's arguments, and gives those of its result. Many threads may call it at once.
using HostCall = std::function<std::uint64_t(std::span<std::uint64_t> arguments)>;

HostCall host_call(void* address, const std::vector<Type>& parameters, std::optional<Type> result);

}  // namespace kernsmith::ref
