#pragma once

#include <span>
#include <string>

#include <kernsmith/compiled_kernel.hpp>

namespace kernsmith::runtime {

/// The function of that name in the first of the inputs that is a shared library and has one, or null. A library stays
/// loaded until the process ends. Throws FileError for one that does not load.
void* find_in_host_libraries(std::span<const LinkInput> inputs, const std::string& name);

}  // namespace kernsmith::runtime
