#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/driver.hpp"
#include "runtime/streams/mailboxes.hpp"
#include "runtime/streams/profile.hpp"

namespace kernsmith::runtime {

struct LoadedKernel;
struct Plan;
struct View;

/// A driver's queue, and the book-keeping around it.
///
/// Each piece of work gets the next ticket, and a buffer notes the last ticket that uses it. The work since the last
/// marker is a batch, which holds its kernels, fault records and others' memory until it is known to be done. So a
/// launch is one call to the driver; markers and copies of fault records are paid for once a batch.
///
/// Any thread may call it, but an Eager or Trial one has one caller at a time, besides `cancel`.
class Timeline : public std::enable_shared_from_this<Timeline> {
 public:
  enum class Kind : std::uint8_t {
    Queued,  ///< A Stream's.
    Eager,   ///< Each call waits for its own work, and throws its failure.
    Trial,   ///< The tuner's: eager, but not profiled, and what it prints is dropped.
  };

  struct Point {
    std::uint64_t ticket = 0;
    std::shared_ptr<Marker> marker;
  };

  Timeline(DeviceState& device, std::unique_ptr<Queue> queue, Kind kind, std::uint32_t number);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] Queue& queue() const { return *queue_; }

  // The arguments have been checked, and the views are contiguous.
  void launch(const Plan& plan, std::span<const Argument> arguments);
  void copy(const View& from, const View& to);
  void zero(const View& view);
  void wait_for(const std::shared_ptr<Marker>& marker);
  Point record();

  /// As far as is known, without asking the driver.
  [[nodiscard]] bool has_reached(std::uint64_t ticket) const {
    return reached_.load(std::memory_order_acquire) >= ticket;
  }
  [[nodiscard]] bool has_nothing_to_tell(std::uint64_t ticket) const { return has_reached(ticket) && !has_news_; }

  /// Finds out how far the work has come, without blocking, and sees to it that `ticket` can be found done later.
  void poll(std::uint64_t ticket) noexcept;
  /// Blocks until the work up to a ticket is done. With none, that includes others' work on a queue that is theirs.
  void settle(std::uint64_t ticket = everything) noexcept;
  /// Passes on what finished work printed, and throws its failure if that came at or before the ticket.
  void report(std::uint64_t ticket = everything);
  void wait(std::uint64_t ticket = everything);

  void cancel();
  /// Ends the work and lets go of the driver's objects. Only the calls that take a ticket are left.
  void close() noexcept;

 private:
  static constexpr std::uint64_t everything = ~std::uint64_t{0};

  /// The launches of one kernel in a batch, which share a fault record.
  struct Launched {
    std::shared_ptr<const LoadedKernel> kernel;
    std::uint64_t first_ticket = 0;
    Mailbox faults;
    Mailbox prints;
  };

  /// A Span that waits for its times. The anchor is a marker whose time the host's clock also knows.
  struct Timed {
    Span span;
    std::shared_ptr<Marker> anchor;
    std::shared_ptr<Marker> start;
    std::shared_ptr<Marker> end;
  };

  struct Batch {
    std::uint64_t last_ticket = 0;
    std::shared_ptr<Marker> marker;  ///< None if a thread is waiting for the whole queue.
    bool is_readable = true;         ///< Its mailboxes will reach the host.
    bool has_prints = false;
    std::vector<Launched> launched;
    std::vector<Timed> timed;
    std::vector<std::shared_ptr<void>> owners;
  };

  /// Holds the lock. What finished batches held is let go after it, since an owner's destructor is users' code.
  struct Hold {
    template <class... Manner>
    explicit Hold(Timeline& timeline, Manner... manner) : lock(timeline.mutex_, manner...) {}

    std::vector<std::shared_ptr<void>> let_go;
    std::unique_lock<std::mutex> lock;
  };

  /// Does one piece of work. `describe` gives its Span, and is called only if that is wanted.
  template <class Operands, class Work, class Describe>
  void submit(const Operands& operands, Work work, Describe describe);

  // These need the lock, or an eager timeline's one caller.
  void use(const View& view);
  Launched& entry_for(const std::shared_ptr<const LoadedKernel>& kernel);
  void launch_pieces(const Plan& plan, std::span<const Argument> arguments);
  void request_mailboxes();
  void seal(std::shared_ptr<Marker> marker);
  void seal_with_marker();
  void drain(Hold& hold);
  void retire_done(Hold& hold);
  void retire_through(std::uint64_t ticket, const std::exception_ptr& failure, Hold& hold);
  void retire(Batch& batch, Hold& hold);
  void fail(std::exception_ptr failure, std::uint64_t ticket);
  void fail_unfinished(const std::exception_ptr& failure, std::uint64_t last_ticket);
  [[nodiscard]] std::uint64_t sealed_through() const;

  DeviceState& device_;
  const Kind kind_;
  const std::string track_;
  const std::string name_;

  std::mutex mutex_;
  /// A waiter takes a share, since it waits without the lock.
  std::shared_ptr<Queue> queue_;
  Mailboxes mailboxes_;
  std::uint64_t tickets_ = 0;
  Batch open_;
  std::deque<Batch> sealed_;
  std::vector<std::uint64_t> slots_;
  std::shared_ptr<Marker> anchor_;
  Clock::time_point anchor_time_;

  std::string printed_;
  std::exception_ptr failure_;
  std::uint64_t failed_ticket_ = 0;
  std::atomic<bool> has_news_ = false;  ///< One of those two.
  std::atomic<std::uint64_t> reached_ = 0;
};

/// The same kind of error, with `context` before its message.
std::exception_ptr with_context(const DeviceError& error, const std::string& context);

}  // namespace kernsmith::runtime
