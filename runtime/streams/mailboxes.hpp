#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <vector>

#include "runtime/driver.hpp"

namespace kernsmith::runtime {

class DeviceState;

/// Memory in which a kernel leaves a fault record or what it prints, and the host's copy of it.
struct Mailbox {
  Handle device = 0;
  void* host = nullptr;  ///< The same memory, where the device's is the host's.
  std::size_t bytes = 0;
  bool is_clear = false;

  explicit operator bool() const { return device != 0; }
};

/// The mailboxes of one timeline, under its lock. A fault record stays clear unless a kernel fails, so a launch that
/// takes one again costs the device no extra work. They come from the driver, so that they do not count in the pool.
class Mailboxes {
 public:
  explicit Mailboxes(DeviceState& device) : device_(device) {}

  /// Both are ready for the next launch on the queue.
  Mailbox take_fault_record(Queue& queue);
  Mailbox take_print_buffer(Queue& queue);

  /// Queues the copy to the host.
  void request(Queue& queue, const Mailbox& box) const;

  // Once that is done. Both give the failure that the mailbox tells of, if any.
  static std::exception_ptr read_fault_record(Mailbox& box, const ir::Interface& interface);
  static std::exception_ptr read_print_buffer(const Mailbox& box, const ir::Interface& interface, std::string& text);

  void give_back(const Mailbox& box);
  /// All have been given back, and the queue is idle.
  void release_all() noexcept;

 private:
  Mailbox take(std::size_t bytes);
  Mailbox make(std::size_t bytes);
  void release(const Mailbox& box) noexcept;

  DeviceState& device_;
  std::vector<Mailbox> free_;
};

}  // namespace kernsmith::runtime
