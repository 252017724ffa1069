#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tools/arrays/array.hpp"

namespace kernsmith::tools {

/// Reads NumPy's format: any version, byte order and axis order. Throws FileError with the file's name and the cause.
Array read_npy(const std::filesystem::path& path);
/// The same, for a file that is already in memory.
Array decode_npy(std::string_view bytes, const std::string& name);

/// What stands before the elements in the file of such an array. NumPy has no bf16: `cast` that to f32 first.
std::string npy_header(Type type, const Shape& shape);

}  // namespace kernsmith::tools
