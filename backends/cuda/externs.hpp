#pragma once

#include <span>
#include <string>

#include "backends/cuda/link_inputs.hpp"

/// A linker knows names, and these know the line that calls each. Both throw CompileError.
namespace kernsmith::cuda {

/// Before linking. nvJitLink would link a definition with other types, and only print a complaint.
void check_externs(std::span<const ir::Interface> kernels, std::span<const LinkerInput> definitions);

/// After a link that failed. Returns if the log is about something else.
void blame_externs(std::span<const ir::Interface> kernels, const std::string& log);

}  // namespace kernsmith::cuda
