#include "runtime/streams/mailboxes.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include <kernsmith/config.hpp>

#include "ir/spelling.hpp"
#include "runtime/device_state.hpp"

namespace kernsmith::runtime {
namespace {

constexpr std::size_t word = sizeof(std::uint32_t);
constexpr std::size_t header_bytes = ir::PrintFormat::header_words * word;

}  // namespace

Mailbox Mailboxes::take_fault_record(Queue& queue) {
  Mailbox box = take(sizeof(ir::FaultRecord));
  try {
    if (!box.is_clear) queue.zero({box.device}, box.bytes);
  } catch (const Error&) {
    give_back(box);
    throw;
  }
  box.is_clear = false;  // Until it has been read.
  return box;
}

Mailbox Mailboxes::take_print_buffer(Queue& queue) {
  const auto room =
      static_cast<std::uint32_t>(std::clamp<std::int64_t>(configuration()->print.buffer, 0, 1 << 30) / word);
  const Mailbox box = take(header_bytes + room * word);
  const std::uint32_t header[ir::PrintFormat::header_words] = {0, room};
  std::memcpy(box.host, header, header_bytes);
  try {
    if (!device_.traits().memory_is_host) queue.upload(box.host, {box.device}, header_bytes);
  } catch (const Error&) {
    give_back(box);
    throw;
  }
  return box;
}

void Mailboxes::request(Queue& queue, const Mailbox& box) const {
  if (box && !device_.traits().memory_is_host) queue.download({box.device}, box.host, box.bytes);
}

std::exception_ptr Mailboxes::read_fault_record(Mailbox& box, const ir::Interface& interface) {
  ir::FaultRecord record;
  std::memcpy(&record, box.host, sizeof record);
  box.is_clear = record.site == 0;
  if (box.is_clear) return nullptr;
  if (record.site > interface.fault_sites.size()) {
    return std::make_exception_ptr(DeviceError(fmt::format(
        "the fault record of {} was overwritten, perhaps by an unchecked kernel", ir::quote(interface.kernel))));
  }
  return std::make_exception_ptr(
      ir::describe_fault(interface.kernel, interface.fault_sites[record.site - 1], record.index, record.size));
}

std::exception_ptr Mailboxes::read_print_buffer(const Mailbox& box, const ir::Interface& interface, std::string& text) {
  const std::span words(static_cast<const std::uint32_t*>(box.host), box.bytes / word);
  const std::span records = words.subspan(ir::PrintFormat::header_words);
  text += ir::decode_prints(interface.prints, records.first(std::min<std::size_t>(words[0], records.size())));
  if (words[2] == 0) return nullptr;
  return std::make_exception_ptr(DeviceError(
      fmt::format("the print buffer is full: {} printed more than its {} bytes hold, and some lines are lost; print "
                  "less, or raise the setting print.buffer",
                  ir::quote(interface.kernel), records.size_bytes())));
}

Mailbox Mailboxes::take(std::size_t bytes) {
  const auto found = std::ranges::find(free_, bytes, &Mailbox::bytes);
  if (found != free_.end()) {
    const Mailbox box = std::exchange(*found, free_.back());
    free_.pop_back();
    return box;
  }
  try {
    return make(bytes);
  } catch (const OutOfMemory&) {
    for (const bool pinned : {false, true}) device_.pool(pinned).release_idle();
  }
  return make(bytes);
}

Mailbox Mailboxes::make(std::size_t bytes) {
  Driver& driver = *device_.driver();
  Mailbox box{.device = driver.allocate(bytes), .bytes = bytes};
  try {
    box.host = device_.traits().memory_is_host ? reinterpret_cast<void*>(box.device) : driver.allocate_pinned(bytes);
  } catch (const Error&) {
    driver.release(box.device, bytes);
    throw;
  }
  return box;
}

void Mailboxes::give_back(const Mailbox& box) {
  if (!box) return;
  // One print buffer is enough to keep.
  const auto is_large = [](const Mailbox& each) { return each.bytes != sizeof(ir::FaultRecord); };
  const auto other = is_large(box) ? std::ranges::find_if(free_, is_large) : free_.end();
  if (other == free_.end()) {
    free_.push_back(box);
  } else {
    release(std::exchange(*other, box));
  }
}

void Mailboxes::release(const Mailbox& box) noexcept {
  device_.driver()->release(box.device, box.bytes);
  if (!device_.traits().memory_is_host) device_.driver()->release_pinned(box.host, box.bytes);
}

void Mailboxes::release_all() noexcept {
  for (const Mailbox& box : free_) release(box);
  free_.clear();
}

}  // namespace kernsmith::runtime
