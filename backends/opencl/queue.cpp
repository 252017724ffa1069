#include "backends/opencl/queue.hpp"

#include <array>
#include <utility>

namespace kernsmith::opencl {
namespace {

using runtime::Place;

void check_outcome(const cl::Event& event) {
  const cl_int status = query<CL_EVENT_COMMAND_EXECUTION_STATUS>(event);
  if (status < 0) fail(status, "a command");
}

struct Marker final : runtime::Marker {
  /// A failure's status is below CL_COMPLETE.
  [[nodiscard]] bool is_done() const override { return query<CL_EVENT_COMMAND_EXECUTION_STATUS>(event) <= CL_COMPLETE; }

  void wait() const override {
    const cl_int status = event.wait();
    check_outcome(event);
    check(status, "clWaitForEvents");
  }

  [[nodiscard]] double milliseconds_since(const runtime::Marker& start) const override {
    return static_cast<double>(nanoseconds() - static_cast<const Marker&>(start).nanoseconds()) / 1e6;
  }

  [[nodiscard]] std::int64_t nanoseconds() const {
    cl_ulong time = 0;
    check(event.getProfilingInfo(CL_PROFILING_COMMAND_END, &time), "clGetEventProfilingInfo");
    return static_cast<std::int64_t>(time);
  }

  cl::Event event;
};

}  // namespace

std::size_t argument_bytes(const ir::Slot& slot) {
  using Kind = ir::Slot::Kind;
  const bool is_memory = slot.kind == Kind::Buffer || slot.kind == Kind::FaultRecord || slot.kind == Kind::PrintBuffer;
  return is_memory ? sizeof(cl_mem) : size_of(slot.type);  // NOLINT(bugprone-sizeof-expression)
}

void Queue::enqueued(cl_int status, const char* call, std::source_location where) {
  check(status, call, where);
  if (!eager_) check(queue_.flush(), "clFlush");
}

void Queue::launch(const runtime::Launch& launch) {
  const auto& code = static_cast<const Executable&>(launch.executable);

  std::array<std::size_t, 3> global{};
  for (std::size_t axis = 0; axis < 3; ++axis) global[axis] = launch.grid[axis] * code.group[axis];
  cl::Event event;
  std::unique_lock setting(code.mutex);
  for (cl_uint i = 0; i < launch.slots.size(); ++i) {
    check(clSetKernelArg(code.kernel(), i, argument_bytes(launch.interface.slots[i]), &launch.slots[i]),
          "clSetKernelArg");
  }
  const cl_int status = clEnqueueNDRangeKernel(queue_(), code.kernel(), 3, nullptr, global.data(), code.group.data(), 0,
                                               nullptr, &event());
  setting.unlock();
  enqueued(status, "clEnqueueNDRangeKernel");
  const std::scoped_lock lock(mutex_);
  last_launch_ = std::move(event);
}

void Queue::upload(const void* from, Place to, std::size_t bytes) {
  enqueued(clEnqueueWriteBuffer(queue_(), memory_of(to.handle), CL_FALSE, to.offset, bytes, from, 0, nullptr, nullptr),
           "clEnqueueWriteBuffer");
}

void Queue::download(Place from, void* to, std::size_t bytes) {
  enqueued(clEnqueueReadBuffer(queue_(), memory_of(from.handle), CL_FALSE, from.offset, bytes, to, 0, nullptr, nullptr),
           "clEnqueueReadBuffer");
}

void Queue::copy(Place from, Place to, std::size_t bytes) {
  enqueued(clEnqueueCopyBuffer(queue_(), memory_of(from.handle), memory_of(to.handle), from.offset, to.offset, bytes, 0,
                               nullptr, nullptr),
           "clEnqueueCopyBuffer");
}

void Queue::zero(Place place, std::size_t bytes) {
  const cl_ulong pattern = 0;
  const std::size_t width = (place.offset | bytes) % sizeof pattern == 0 ? sizeof pattern : 1;
  enqueued(
      clEnqueueFillBuffer(queue_(), memory_of(place.handle), &pattern, width, place.offset, bytes, 0, nullptr, nullptr),
      "clEnqueueFillBuffer");
}

std::shared_ptr<runtime::Marker> Queue::mark(bool /*timed*/) {
  auto marker = std::make_shared<Marker>();
  enqueued(queue_.enqueueMarkerWithWaitList(nullptr, &marker->event), "clEnqueueMarkerWithWaitList");
  return marker;
}

void Queue::wait_for(const std::shared_ptr<runtime::Marker>& marker) {
  const std::vector<cl::Event> events{static_cast<const Marker&>(*marker).event};
  enqueued(queue_.enqueueBarrierWithWaitList(&events), "clEnqueueBarrierWithWaitList");
}

void Queue::finish() {
  std::unique_lock lock(mutex_);
  const cl::Event last = std::exchange(last_launch_, {});
  lock.unlock();
  check(queue_.finish(), "clFinish");
  if (last() != nullptr) check_outcome(last);
}

}  // namespace kernsmith::opencl
