#include "runtime/device_state.hpp"

#include <cstdio>

#include "runtime/settings/log.hpp"

namespace kernsmith::runtime {

DeviceState::DeviceState(std::shared_ptr<Driver> driver)
    : driver_(std::move(driver)), pool_(*driver_, false), pinned_pool_(*driver_, true) {
  pool_.set_limit(configuration()->memory.limit);
}

DeviceState::~DeviceState() {
  for (const auto& timeline : timelines_) timeline->close();
  if (logs(Channel::Profiling, ProfilingLevel::Basic) && !totals_.kernels().empty()) {
    const std::string table = totals_.summary();
    log(Channel::Profiling, ProfilingLevel::Basic, "{} closes\n{}", info().id, table.substr(0, table.size() - 1));
  }
}

void DeviceState::refuse_in_child(const std::string& id) {
  throw DeviceError(
      fmt::format("{} was in use before this process was forked, and its driver does not survive a fork; start the "
                  "process with 'spawn' instead",
                  id));
}

std::shared_ptr<Timeline> DeviceState::open_timeline(std::unique_ptr<Queue> queue, Timeline::Kind kind) {
  const std::scoped_lock lock(mutex_);
  return timelines_.emplace_back(std::make_shared<Timeline>(*this, std::move(queue), kind, ++timelines_opened_));
}

void DeviceState::close_timeline(Timeline& timeline) noexcept {
  if (is_inherited()) return;
  // It stays listed while it ends its work, so that `cancel` can still reach it.
  timeline.settle();
  std::unique_lock lock(mutex_);
  std::erase_if(timelines_, [&](const auto& each) { return each.get() == &timeline; });
  lock.unlock();
  timeline.close();
}

void DeviceState::wait() {
  std::unique_lock lock(mutex_);
  std::vector<std::shared_ptr<Timeline>> streams = timelines_;
  lock.unlock();
  std::erase_if(streams, [](const auto& each) { return each->kind() != Timeline::Kind::Queued; });
  for (const auto& stream : streams) stream->settle();
  for (const auto& stream : streams) stream->report();
}

void DeviceState::cancel() {
  const std::scoped_lock lock(mutex_);
  for (const auto& timeline : timelines_) timeline->cancel();
}

DeviceState::Borrowed::Borrowed(DeviceState& device) : device_(device), timeline_(device.spare_.exchange(nullptr)) {
  if (timeline_ != nullptr) return;
  std::unique_lock lock(device.mutex_);
  if (!device.more_spares_.empty()) {
    timeline_ = device.more_spares_.back();
    device.more_spares_.pop_back();
    return;
  }
  lock.unlock();
  timeline_ = device.open_timeline(device.driver_->create_queue(true), Timeline::Kind::Eager).get();
}

DeviceState::Borrowed::~Borrowed() {
  if (Timeline* other = device_.spare_.exchange(timeline_)) {
    const std::scoped_lock lock(device_.mutex_);
    device_.more_spares_.push_back(other);
  }
}

void DeviceState::set_print_handler(std::function<void(std::string_view)> handler) {
  decltype(print_handler_) other;
  if (handler) other = std::make_shared<decltype(handler)>(std::move(handler));
  const std::scoped_lock lock(mutex_);
  print_handler_.swap(other);
}

void DeviceState::print(std::string_view text) {
  std::unique_lock lock(mutex_);
  const auto handler = print_handler_;
  lock.unlock();
  if (handler) return (*handler)(text);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace kernsmith::runtime
