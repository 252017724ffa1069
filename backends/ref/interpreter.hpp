#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include <kernsmith/kernel.hpp>

#include "backends/ref/host_call.hpp"
#include "backends/ref/registers.hpp"

namespace kernsmith::ref {

/// What the launches of one kernel share.
struct Program {
  Kernel kernel;
  Registers registers;
  std::map<std::string, HostCall> externs;
};

/// Runs the blocks one after another, until they end or `stop` is set. The threads of a block go in lock step, one
/// instruction at a time, so a barrier has nothing to wait for. That hides no race: Memory goes by the barriers that
/// lie between two accesses, and not by their order here. `slots` is as for Memory, with any print buffer last. Throws
/// KernelFault.
void interpret_launch(const Program& program, std::span<const std::uint64_t> slots, const Dim3& grid,
                      const std::atomic<std::int32_t>& stop);

}  // namespace kernsmith::ref
