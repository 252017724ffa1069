#pragma once

/// Cancelling from a signal handler, where Device::cancel, which takes locks, cannot be called.
namespace kernsmith::runtime {

/// Chooses the calling thread, in place of any other, for `interrupt_launch`.
void allow_interrupts() noexcept;

/// If a signal has come to that thread while it waits in CompiledKernel::run on `cpu` or `ref`, makes the launch stop
/// and throw Cancelled. Does nothing otherwise.
void interrupt_launch() noexcept;

}  // namespace kernsmith::runtime
