// The half of Timeline that gives work to the queue.

#include <algorithm>
#include <cstring>

#include "ir/spelling.hpp"
#include "runtime/device_state.hpp"
#include "runtime/memory/view.hpp"
#include "runtime/programs/program.hpp"
#include "runtime/settings/log.hpp"
#include "runtime/streams/timeline.hpp"

namespace kernsmith::runtime {
namespace {

// A batch is sealed when it reaches one of these, so that what it holds can be let go without a wait.
constexpr std::uint64_t batch_tickets = 1024;
constexpr std::size_t batch_kernels = 32;
// Past these the caller waits for the oldest batch, so that running ahead of the device cannot use up memory.
constexpr std::uint64_t most_tickets_ahead = 65536;
constexpr std::ptrdiff_t most_print_buffers = 16;

const View* view_in(const Argument& argument) { return argument.is_buffer() ? &argument.buffer().view() : nullptr; }
const View* view_in(const View* view) { return view; }

std::string spell(const Dim3& counts) { return fmt::format("{}x{}x{}", counts[0], counts[1], counts[2]); }

}  // namespace

template <class Operands, class Work, class Describe>
void Timeline::submit(const Operands& operands, Work work, Describe describe) {
  const bool queued = kind_ == Kind::Queued;
  for (const auto& operand : operands) {
    const View* view = view_in(operand);
    if (view != nullptr && queued) view->allocation->claim_for(*this);
    if (view != nullptr && kind_ == Kind::Eager) view->allocation->wait();
  }
  if (logs(Channel::Streaming, LogLevel::Full)) {
    const Span span = describe();
    log(Channel::Streaming, LogLevel::Full, "{}: {} ({})", name_, span.name, span.detail);
  }
  const auto timed_work = [&] {
    if (kind_ == Kind::Trial || !is_profiling()) return work();
    const bool is_idle = has_reached(tickets_ - 1);
    const Clock::time_point now = Clock::now();
    Timed timed{.span = describe(), .start = queue_->mark(true)};
    if (is_idle || !anchor_) std::tie(anchor_, anchor_time_) = std::tie(timed.start, now);
    timed.anchor = anchor_;
    timed.span.start = anchor_time_;
    work();
    timed.end = queue_->mark(true);
    open_.timed.push_back(std::move(timed));
  };

  if (!queued) {
    Hold hold(*this, std::defer_lock);
    ++tickets_;
    try {
      timed_work();
    } catch (...) {
      fail(std::current_exception(), tickets_);
    }
    drain(hold);
    if (has_news_) report();
    return;
  }

  Hold hold(*this);
  ++tickets_;
  for (const auto& operand : operands) {
    if (const View* view = view_in(operand)) use(*view);
  }
  timed_work();
  if (tickets_ - sealed_through() < batch_tickets && open_.launched.size() < batch_kernels && !open_.has_prints) return;

  seal_with_marker();
  retire_done(hold);
  const bool far_ahead = tickets_ - reached_ > most_tickets_ahead ||
                         std::ranges::count(sealed_, true, &Batch::has_prints) > most_print_buffers;
  const std::uint64_t oldest = far_ahead && !sealed_.empty() ? sealed_.front().last_ticket : 0;
  hold.lock.unlock();
  settle(oldest);
  report(0);
}

void Timeline::use(const View& view) {
  const std::uint64_t before = view.allocation->note_use(*this, tickets_);
  if (view.allocation->owner() && before <= sealed_through()) open_.owners.push_back(view.allocation->owner());
}

void Timeline::launch(const Plan& plan, std::span<const Argument> arguments) {
  if (!plan.kernel) return;  // An empty grid.
  const ir::Interface& interface = plan.kernel->interface;
  if (kind_ != Kind::Trial && logs(Channel::Profiling, ProfilingLevel::Minimal) &&
      !logs(Channel::Profiling, ProfilingLevel::Basic)) {
    log(Channel::Profiling, ProfilingLevel::Minimal, "{}: {}", device_.info().id, interface.kernel);
  }
  submit(
      arguments, [&] { launch_pieces(plan, arguments); },
      [&] {
        return Span{Span::Kind::Launch, interface.kernel,
                    fmt::format("{} blocks of {}", spell(plan.grid), spell(plan.kernel->block))};
      });
}

Timeline::Launched& Timeline::entry_for(const std::shared_ptr<const LoadedKernel>& kernel) {
  auto found = std::ranges::find(open_.launched, kernel, &Launched::kernel);
  Launched& entry = found != open_.launched.end() ? *found : open_.launched.emplace_back(Launched{kernel, tickets_});
  if (kernel->can_fault && !entry.faults) entry.faults = mailboxes_.take_fault_record(*queue_);
  if (kernel->prints && !entry.prints) {
    entry.prints = mailboxes_.take_print_buffer(*queue_);
    open_.has_prints = true;
  }
  return entry;
}

void Timeline::launch_pieces(const Plan& plan, std::span<const Argument> arguments) {
  const LoadedKernel& kernel = *plan.kernel;
  try {
    const Launched& entry = entry_for(plan.kernel);
    slots_.resize(kernel.interface.slots.size());
    Dim3 first{};
    Dim3 piece{};
    for (first[2] = 0; first[2] < plan.grid[2]; first[2] += plan.piece[2]) {
      for (first[1] = 0; first[1] < plan.grid[1]; first[1] += plan.piece[1]) {
        for (first[0] = 0; first[0] < plan.grid[0]; first[0] += plan.piece[0]) {
          for (std::size_t axis = 0; axis < 3; ++axis) {
            piece[axis] = std::min(plan.piece[axis], plan.grid[axis] - first[axis]);
          }
          pack_slots(plan, arguments, {first, entry.faults.device, entry.prints.device}, slots_);
          queue_->launch({*kernel.executable, kernel.interface, slots_, piece, kernel.block});
        }
      }
    }
  } catch (const DeviceError& error) {
    std::rethrow_exception(with_context(
        error, fmt::format("cannot launch {} on {}", ir::quote(kernel.interface.kernel), device_.info().id)));
  }
}

void Timeline::copy(const View& from, const View& to) {
  const std::size_t bytes = from.bytes();
  if (bytes == 0) return;
  auto* const source = reinterpret_cast<const void*>(from.first.handle);
  auto* const target = reinterpret_cast<void*>(to.first.handle);
  const bool is_host = device_.traits().memory_is_host;
  const auto work = [&] {
    if (is_host || (!from.on_host && !to.on_host)) return queue_->copy(from.first, to.first, bytes);
    if (!to.on_host) return queue_->upload(source, to.first, bytes);
    if (!from.on_host) return queue_->download(from.first, target, bytes);
    queue_->finish();
    std::memmove(target, source, bytes);
  };
  submit(std::array{&from, &to}, work, [&] {
    const char* name = from.on_host == to.on_host ? "copy" : from.on_host ? "upload" : "download";
    return Span{Span::Kind::Copy, name, fmt::format("{} bytes", bytes)};
  });
}

void Timeline::zero(const View& view) {
  if (view.count == 0) return;
  const auto work = [&] {
    if (!view.on_host || device_.traits().memory_is_host) return queue_->zero(view.first, view.bytes());
    queue_->finish();
    std::memset(reinterpret_cast<void*>(view.first.handle), 0, view.bytes());
  };
  submit(std::array{&view}, work,
         [&] { return Span{Span::Kind::Copy, "zero", fmt::format("{} bytes", view.bytes())}; });
}

void Timeline::wait_for(const std::shared_ptr<Marker>& marker) {
  log(Channel::Streaming, LogLevel::Basic, "{}: will wait for an event", name_);
  const Hold hold(*this);
  ++tickets_;
  queue_->wait_for(marker);
}

Timeline::Point Timeline::record() {
  log(Channel::Streaming, LogLevel::Basic, "{}: records an event", name_);
  Hold hold(*this);
  retire_done(hold);
  // The event comes before the mailboxes' copies, so that they are not timed.
  Point point{++tickets_, queue_->mark(true)};
  const bool copies =
      std::ranges::any_of(open_.launched, [](const Launched& each) { return each.faults || each.prints; });
  if (copies && !device_.traits().memory_is_host) {
    seal_with_marker();
  } else {
    seal(point.marker);
  }
  return point;
}

}  // namespace kernsmith::runtime
