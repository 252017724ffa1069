#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <kernsmith/module.hpp>

#include "runtime/programs/program.hpp"

namespace kernsmith::runtime {

// What Device::compile and Device::compile_tuned do. Only the default is compiled now, and with no other candidate the
// result is a PlainProgram.

std::shared_ptr<Program> compile_module(DeviceState& device, const Module& module, std::string_view kernel,
                                        const CompileOptions& options);
std::shared_ptr<Program> compile_candidates(DeviceState& device, const std::vector<Kernel>& candidates,
                                            std::optional<double> tolerance, const CompileOptions& options);

}  // namespace kernsmith::runtime
