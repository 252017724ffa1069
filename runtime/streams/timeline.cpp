// The half of Timeline that finds work done, and passes on what came of it.

#include "runtime/streams/timeline.hpp"

#include <algorithm>
#include <set>

#include "ir/spelling.hpp"
#include "runtime/device_state.hpp"
#include "runtime/programs/program.hpp"
#include "runtime/settings/log.hpp"

namespace kernsmith::runtime {
namespace {

template <class Work>
std::exception_ptr failure_of(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

/// Whatever a wait throws, its work counts as done and its memory is used again. So if it was only the wait that
/// failed, there is a second.
template <class Wait>
std::exception_ptr failure_of_wait(Wait wait) noexcept {
  try {
    wait();
    return nullptr;
  } catch (const DeviceError&) {
    failure_of(wait);
    return std::current_exception();
  } catch (...) {
    return std::current_exception();
  }
}

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of an unknown type";
  }
}

}  // namespace

std::exception_ptr with_context(const DeviceError& error, const std::string& context) {
  std::string_view cause = error.what();
  if (!error.log().empty()) cause.remove_suffix(error.log().size() + 1);
  const std::string message = fmt::format("{}: {}", context, cause);
  const DeviceError::Report report{error.status(), error.log(), error.is_sticky()};
  if (dynamic_cast<const OutOfMemory*>(&error) != nullptr) {
    return std::make_exception_ptr(OutOfMemory(message, report, error.where()));
  }
  return std::make_exception_ptr(DeviceError(message, report, error.where()));
}

Timeline::Timeline(DeviceState& device, std::unique_ptr<Queue> queue, Kind kind, std::uint32_t number)
    : device_(device),
      kind_(kind),
      track_(fmt::format("{} {}", kind == Kind::Queued ? "stream" : "internal stream", number)),
      name_(fmt::format("{} {}", device.info().id, track_)),
      queue_(std::move(queue)),
      mailboxes_(device) {
  log(Channel::Streaming, LogLevel::Basic, "{}: opened", name_);
}

std::uint64_t Timeline::sealed_through() const {
  return sealed_.empty() ? reached_.load() : sealed_.back().last_ticket;
}

void Timeline::request_mailboxes() {
  const std::exception_ptr failure = failure_of([&] {
    for (const Launched& each : open_.launched) {
      mailboxes_.request(*queue_, each.faults);
      mailboxes_.request(*queue_, each.prints);
    }
  });
  if (failure) fail_unfinished(failure, tickets_);
}

void Timeline::seal(std::shared_ptr<Marker> marker) {
  open_.last_ticket = tickets_;
  open_.marker = std::move(marker);
  sealed_.push_back(std::exchange(open_, {}));
}

void Timeline::seal_with_marker() {
  request_mailboxes();
  std::shared_ptr<Marker> marker;
  const std::exception_ptr failure = failure_of([&] { marker = queue_->mark(false); });
  if (failure) fail_unfinished(failure, tickets_);
  seal(std::move(marker));
}

void Timeline::drain(Hold& hold) {
  request_mailboxes();
  if (const std::exception_ptr failure = failure_of_wait([&] { queue_->finish(); })) fail_unfinished(failure, tickets_);
  open_.last_ticket = tickets_;
  retire(open_, hold);
  // Its room is kept, so that the next launch allocates nothing.
  open_.launched.clear();
  open_.timed.clear();
  open_.has_prints = false;
  open_.is_readable = true;
}

void Timeline::poll(std::uint64_t ticket) noexcept {
  if (has_reached(ticket)) return;
  Hold hold(*this, std::try_to_lock);
  if (!hold.lock || !queue_) return;
  if (ticket > sealed_through()) seal_with_marker();
  retire_done(hold);
}

void Timeline::retire_done(Hold& hold) {
  while (!sealed_.empty() && sealed_.front().marker) {
    const Marker& marker = *sealed_.front().marker;
    bool is_done = false;
    // A query that fails tells nothing of the work; the wait that follows will.
    failure_of([&] { is_done = marker.is_done(); });
    if (!is_done) return;
    retire_through(sealed_.front().last_ticket, nullptr, hold);
  }
}

void Timeline::settle(std::uint64_t ticket) noexcept {
  if (has_reached(ticket)) return;
  Hold hold(*this);
  if (!queue_ || has_reached(ticket)) return;
  if (ticket == everything) ticket = ++tickets_;
  if (ticket > sealed_through()) {
    request_mailboxes();
    seal(nullptr);
  }
  const Batch& batch = *std::ranges::lower_bound(sealed_, ticket, {}, &Batch::last_ticket);
  const std::uint64_t last_ticket = batch.last_ticket;
  const std::shared_ptr<Marker> marker = batch.marker;
  const std::shared_ptr<Queue> queue = queue_;

  hold.lock.unlock();
  const Clock::time_point start = logs(Channel::Streaming, LogLevel::Basic) ? Clock::now() : Clock::time_point();
  const std::exception_ptr failure = failure_of_wait([&] { marker ? marker->wait() : queue->finish(); });
  if (start != Clock::time_point()) {
    log(Channel::Streaming, LogLevel::Basic, "{}: waited {:.3f} ms", name_, milliseconds_since(start));
  }
  hold.lock.lock();
  retire_through(last_ticket, failure, hold);
}

void Timeline::retire_through(std::uint64_t ticket, const std::exception_ptr& failure, Hold& hold) {
  // A failure that a driver reports to every later wait is pinned on the first batch that shows it.
  while (!sealed_.empty() && sealed_.front().last_ticket <= ticket) {
    Batch& batch = sealed_.front();
    const std::exception_ptr own = batch.marker ? failure_of_wait([&] { batch.marker->wait(); }) : nullptr;
    if (own) fail_unfinished(own, ticket);
    if (failure && (!batch.marker || batch.last_ticket == ticket)) fail_unfinished(failure, ticket);
    retire(batch, hold);
    sealed_.pop_front();
  }
  // Another waiter may have retired the batch meanwhile.
  if (failure && !failure_) fail(failure, ticket);
}

void Timeline::retire(Batch& batch, Hold& hold) {
  for (Launched& each : batch.launched) {
    const ir::Interface& interface = each.kernel->interface;
    if (each.faults && batch.is_readable) fail(Mailboxes::read_fault_record(each.faults, interface), each.first_ticket);
    if (each.prints && batch.is_readable && kind_ != Kind::Trial) {
      const std::exception_ptr unreadable =
          failure_of([&] { fail(Mailboxes::read_print_buffer(each.prints, interface, printed_), each.first_ticket); });
      fail(unreadable, each.first_ticket);
      if (!printed_.empty()) has_news_ = true;
    }
    mailboxes_.give_back(each.faults);
    mailboxes_.give_back(each.prints);
  }
  for (Timed& each : batch.timed) {
    // On the host, a marker carries the failure of the work before it.
    for (const auto& marker : {each.start, each.end}) fail(failure_of([&] { marker->wait(); }), reached_ + 1);
    failure_of([&] {
      const std::chrono::duration<double, std::milli> delay(each.start->milliseconds_since(*each.anchor));
      each.span.start += std::chrono::duration_cast<Clock::duration>(delay);
      each.span.milliseconds = each.end->milliseconds_since(*each.start);
      each.span.device = device_.info().id;
      each.span.track = track_;
      report_span(std::move(each.span), device_.totals());
    });
  }
  for (std::shared_ptr<void>& owner : batch.owners) hold.let_go.push_back(std::move(owner));
  reached_.store(batch.last_ticket, std::memory_order_release);
}

void Timeline::fail(std::exception_ptr failure, std::uint64_t ticket) {
  if (!failure) return;
  if (logs(Channel::Streaming, LogLevel::Basic)) {
    log(Channel::Streaming, LogLevel::Basic, "{}: failed: {}", name_, message_of(failure));
  }
  if (failure_) return;
  failure_ = std::move(failure);
  failed_ticket_ = ticket;
  has_news_ = true;
}

/// A driver does not say which piece of work failed, so the error names each kernel that it may have been.
void Timeline::fail_unfinished(const std::exception_ptr& failure, std::uint64_t last_ticket) {
  try {
    std::rethrow_exception(failure);
  } catch (const DeviceError& error) {
    constexpr std::size_t most_names = 8;
    std::set<std::string> seen;
    std::string names;
    const auto suspect = [&](Batch& batch) {
      batch.is_readable = false;
      for (const Launched& each : batch.launched) {
        if (!seen.insert(each.kernel->interface.kernel).second || seen.size() > most_names) continue;
        names += (names.empty() ? "" : " or ") + ir::quote(each.kernel->interface.kernel);
      }
    };
    for (Batch& batch : sealed_) {
      if (batch.last_ticket <= last_ticket) suspect(batch);
    }
    if (last_ticket > sealed_through()) suspect(open_);
    if (seen.size() > most_names) names += fmt::format(" or {} others", seen.size() - most_names);
    const std::string what = names.empty() ? "queued work" : "a launch of " + names;
    fail(with_context(error, fmt::format("{} failed on {}", what, device_.info().id)), reached_ + 1);
  } catch (...) {
    fail(failure, reached_ + 1);
  }
}

void Timeline::report(std::uint64_t ticket) {
  if (!has_news_) return;
  std::unique_lock lock(mutex_);
  const std::string text = std::exchange(printed_, {});
  const std::exception_ptr failure = failed_ticket_ <= ticket ? std::exchange(failure_, nullptr) : nullptr;
  has_news_ = failure_ != nullptr;
  lock.unlock();
  if (!text.empty()) device_.print(text);
  if (failure) std::rethrow_exception(failure);
}

void Timeline::wait(std::uint64_t ticket) {
  settle(ticket);
  report(ticket);
}

void Timeline::cancel() {
  log(Channel::Streaming, LogLevel::Basic, "{}: asked to cancel", name_);
  queue_->cancel();
}

void Timeline::close() noexcept {
  failure_of([&] { report(0); });
  const Hold hold(*this);
  mailboxes_.release_all();
  anchor_.reset();
  queue_.reset();
  log(Channel::Streaming, LogLevel::Basic, "{}: closed", name_);
}

}  // namespace kernsmith::runtime
