// Streams and events.

#include <chrono>
#include <utility>

#include "state.hpp"

namespace stand_in {
namespace {

using Clock = std::chrono::steady_clock;

struct Stream : Object {
  std::shared_ptr<Timeline> timeline;
};

struct Event : Object {
  bool is_timed = true;
  std::shared_ptr<Timeline> timeline;  ///< Null until it is recorded.
  std::uint64_t point = 0;
  std::shared_ptr<Clock::time_point> time;
  bool was_asked = false;

  [[nodiscard]] bool is_done() const { return timeline == nullptr || timeline->done >= point; }

  void wait() const {
    if (timeline != nullptr) timeline->run_until(point);
  }
};

}  // namespace

void Timeline::run_until(std::uint64_t point) {
  while (done < point) {
    const std::function<void()> work = std::move(pending.front());
    pending.pop_front();
    ++done;
    try {
      if (context->sticky == CUDA_SUCCESS) work();
    } catch (const Failure& failure) {
      context->sticky = failure.status;
    }
  }
  if (context->sticky != CUDA_SUCCESS) throw Failure{context->sticky};
}

std::shared_ptr<Timeline> timeline_of(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
    return current().default_stream;
  const auto found = find<Stream>(stream);
  require(found->context == &current(), "the stream belongs to another context", CUDA_ERROR_INVALID_HANDLE);
  return found->timeline;
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuStreamCreate(CUstream* handle, unsigned /*flags*/) {
  return call("cuStreamCreate", Needs::Context, [&] {
    auto stream = std::make_shared<Stream>();
    stream->timeline = std::make_shared<Timeline>(Timeline{&current()});
    std::erase_if(current().timelines, [](const auto& timeline) { return timeline.expired(); });
    current().timelines.push_back(stream->timeline);
    *handle = add<CUstream>(stream);
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return call("cuStreamDestroy", Needs::Completion, [&] {
    const auto timeline = find<Stream>(handle)->timeline;
    remove<Stream>(handle);
    timeline->run_until(timeline->end());
  });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return call("cuStreamGetCtx", Needs::Init, [&] {
    const bool is_default = handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
    *context = reinterpret_cast<CUcontext>(is_default ? &current() : find<Stream>(handle)->context);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call("cuStreamSynchronize", Needs::Completion, [&] {
    const auto timeline = timeline_of(handle);
    timeline->run_until(timeline->end());
  });
}

CUresult cuCtxSynchronize() {
  return call("cuCtxSynchronize", Needs::Completion, [&] {
    for (const auto& weak : current().timelines) {
      if (const auto timeline = weak.lock()) timeline->run_until(timeline->end());
    }
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return call("cuStreamWaitEvent", Needs::Context, [&] {
    require(flags == 0, "the flags must be 0");
    timeline_of(stream)->pending.emplace_back([as_it_is_now = *find<Event>(event)] { as_it_is_now.wait(); });
  });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return call("cuEventCreate", Needs::Context, [&] {
    auto event = std::make_shared<Event>();
    event->is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    *handle = add<CUevent>(event);
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return call("cuEventDestroy", Needs::Completion, [&] { remove<Event>(handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return call("cuEventRecord", Needs::Context, [&] {
    const auto event = find<Event>(handle);
    require(event->context == &current(), "the event belongs to another context", CUDA_ERROR_INVALID_HANDLE);
    event->timeline = timeline_of(stream);
    event->time = std::make_shared<Clock::time_point>();
    event->timeline->pending.emplace_back([time = event->time] { *time = Clock::now(); });
    event->point = event->timeline->end();
    event->was_asked = false;
  });
}

/// Asking a second time counts as waiting, so that a loop which polls ends.
CUresult cuEventQuery(CUevent handle) {
  return call("cuEventQuery", Needs::Init, [&] {
    const auto event = find<Event>(handle);
    if (!event->is_done() && !std::exchange(event->was_asked, true)) throw Failure{CUDA_ERROR_NOT_READY};
    event->wait();
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call("cuEventSynchronize", Needs::Completion, [&] { find<Event>(handle)->wait(); });
}

// The name without a version is the one that drivers before 12.8 have too.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call("cuEventElapsedTime", Needs::Context, [&] {
    const auto first = find<Event>(start);
    const auto last = find<Event>(end);
    require(first->is_timed && last->is_timed && first->timeline != nullptr && last->timeline != nullptr,
            "both events must be timed and recorded", CUDA_ERROR_INVALID_HANDLE);
    require(first->is_done() && last->is_done(), "both events must be done", CUDA_ERROR_NOT_READY);
    *milliseconds = std::chrono::duration<float, std::milli>(*last->time - *first->time).count();
  });
}
