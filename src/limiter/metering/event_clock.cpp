#include "limiter/metering/event_clock.h"

#include <atomic>

namespace tranche {
namespace {

constinit std::atomic<uint64_t> lastSerial;

CUresult timeBetween(CUevent first, CUevent second, Nanos& time) {
  float milliseconds = 0;
  const CUresult status = cuda().cuEventElapsedTime(&milliseconds, first, second);
  time = Nanos(static_cast<int64_t>(static_cast<double>(milliseconds) * 1e6));
  return status;
}

}  // namespace

void EventClock::start(CUcontext context) {
  context_ = context;
  abandonEvents();
}

// They are not destroyed: the context is about to take them with it.
void EventClock::abandonEvents() {
  serial_ = ++lastSerial;
  spare_.resize(0);
  anchor_ = nullptr;
}

CUevent EventClock::makeEvent() const {
  const InContext inContext(context_);
  CUevent event = nullptr;
  return cuda().cuEventCreate(&event, 0) == CUDA_SUCCESS ? event : nullptr;
}

EventClock::Reading EventClock::read(const Batch& batch, Nanos now) const {
  Nanos sinceAnchor{};
  CUresult status = anchor_ == nullptr ? cuda().cuEventQuery(batch.begin)
                                       : timeBetween(anchor_, batch.begin, sinceAnchor);
  if (status != CUDA_SUCCESS) {
    return {status == CUDA_ERROR_NOT_READY ? Progress::Queued : Progress::Lost};
  }
  Nanos span{};
  status = batch.end == nullptr ? CUDA_SUCCESS : timeBetween(batch.begin, batch.end, span);
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_NOT_READY) {
    return {Progress::Lost};
  }
  span = status == CUDA_SUCCESS ? std::max(span, 0ns) : 0ns;
  // The two clocks drift. Leaning early lets the tight bound, when we opened it, do the correcting.
  constexpr int64_t kLean = 4096;
  const Nanos guess = anchor_ == nullptr ? 0ns : anchoredAt_ + sinceAnchor - sinceAnchor / kLean;
  const Nanos began = std::max(std::min(guess, now - span), batch.openedAt);
  return {status == CUDA_SUCCESS ? Progress::Finished : Progress::Running, began, began + span};
}

void EventClock::giveBack(CUevent event) {
  if (event != nullptr) {
    spare_.push(event);
  }
}

void EventClock::retire(const Batch& batch, const Reading& reading) {
  giveBack(batch.end);
  if (reading.progress == Progress::Finished) {
    giveBack(std::exchange(anchor_, batch.begin));
    anchoredAt_ = reading.began;
  } else {
    giveBack(batch.begin);
  }
}

}  // namespace tranche
