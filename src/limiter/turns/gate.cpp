#include "limiter/turns/gate.h"

#include <cxxabi.h>

#include "limiter/loader/threads.h"
#include "limiter/log.h"

namespace tranche {
namespace {

constexpr int64_t kMostBatches = 64;
/// A batch holds between a sixth and a third of the window, so that the card never runs dry.
constexpr int64_t kSmallestBatchShare = 6;
constexpr int64_t kLargestBatchShare = 3;

void sleepUntil(Nanos time) {
  for (Nanos now = monotonicNow(); now < time; now = monotonicNow()) {
    sleepFor(time - now);
  }
}

/// Returns the event, or null if it could not be recorded.
CUevent record(const Gate::Route& route, CUevent spare) {
  CUevent event = spare != nullptr ? spare : route.clock.makeEvent();
  return event != nullptr && cuda().cuEventRecord(event, route.stream) == CUDA_SUCCESS ? event
                                                                                       : nullptr;
}

}  // namespace

CUresult Gate::submit(const Route& route, uint64_t work, DriverCall call) {
  const Passes::Pass pass = passFor(route, work);
  return pass.kind == Passes::Pass::Kind::Joining && lanes_.tallyAt(pass.slot).tryAdd(pass.cost)
             ? call()
             : submitInNewBatch(route, work, call);
}

Passes::Pass Gate::passFor(const Route& route, uint64_t work) const {
  if (!isLimiting()) {
    return {Passes::Pass::Kind::Unmetered};
  }
  const Cost cost = costs_.find(work);
  const std::optional<unsigned> slot = cost.isSmall ? lanes_.slotOf(route.lane()) : std::nullopt;
  return slot ? Passes::Pass{Passes::Pass::Kind::Joining, number_, *slot, cost.expected}
              : Passes::Pass{};
}

CUresult Gate::submitInNewBatch(const Route& route, uint64_t work, DriverCall call) {
  // An event recorded during a capture would become part of the program's graph.
  if (isCapturing(route.stream)) {
    return call();
  }
  startMeterThread();
  Plan next;
  {
    const RelaxedCapture relaxed;
    close(route);
    waitForTurn(route.lane());
    next = plan(route, work);
    next.batch.begin = record(route, next.batch.begin);
  }
  Batch& batch = next.batch;
  if (batch.sampled == 0) {
    const Lock lock(mutex_);
    if (lanes_.open(batch, next.room, [&](const Batch& displaced) { seal(displaced); })) {
      Passes::revokeAll();
    }
  }
  const CUresult status = call();
  if (batch.sampled != 0) {
    if (status != CUDA_SUCCESS) {
      batch.sampled = 0;
      batch.expected = 0ns;
    }
    const RelaxedCapture relaxed;
    finish(route, batch, std::exchange(batch.end, nullptr));
  }
  if (isParked_.load() != 0 && isParked_.exchange(0) != 0) {
    futexWake(isParked_);
  }
  return status;
}

// A batch left open over a wait is charged by estimate, which a rare long launch would slip past.
// Closing it costs about 5 us, so that is paid for out of the time that waits have been taking.
CUresult Gate::await(EventClock& clock, const Streams& streams, DriverCall call) {
  constexpr Nanos kWaitPerClose = 250us;
  constexpr int64_t kMostCloses = 16;
  if (closesEarned_.load(std::memory_order_relaxed) > 0) {
    closeOwnBatches(clock, streams);
  }
  const Nanos start = monotonicNow();
  const CUresult status = call();
  if (const int64_t earned = (monotonicNow() - start) / kWaitPerClose; earned > 0) {
    closesEarned_ = std::min(closesEarned_ + earned, kMostCloses);
  }
  return status;
}

void Gate::closeOwnBatches(EventClock& clock, const Streams& streams) {
  const Lock streamsLock(streamsMutex_);
  auto nextStream = [&] {
    const Lock lock(mutex_);
    return lanes_.findStream(
        [&](const Batch& batch) { return batch.clock == &clock && batch.opener == thisThread(); });
  };
  while (CUstream stream = nextStream()) {
    const RelaxedCapture relaxed;
    close({clock, stream, streams});
    --closesEarned_;
  }
}

void Gate::forget(const Route& route) {
  const Lock streamsLock(streamsMutex_);
  close(route);
}

void Gate::close(const Route& route) {
  std::optional<Batch> batch;
  CUevent spare = nullptr;
  {
    const Lock lock(mutex_);
    batch = lanes_.take(route.lane());
    spare = batch ? route.clock.takeSpare() : nullptr;
  }
  if (batch) {
    batch->wasInterrupted = batch->interruptions != route.streams.interruptions(route.stream);
    finish(route, *batch, spare);
  }
}

void Gate::finish(const Route& route, Batch batch, CUevent spare) {
  batch.closedAt = monotonicNow();
  batch.end = isCapturing(route.stream) ? nullptr : record(route, spare);
  const Lock lock(mutex_);
  sampler_.count(batch.sampled == 0 ? batch.launches : 0);
  meter_.add(batch);
}

/// Only a stream's own thread knows when it is safe to record on it, so this batch gets no end.
void Gate::seal(Batch batch) {
  batch.closedAt = monotonicNow();
  sampler_.count(batch.launches);
  meter_.add(batch);
}

void Gate::sealOpenedBefore(Nanos time) {
  lanes_.takeIf([&](const Batch& batch) { return batch.openedAt < time; },
                [&](const Batch& batch) { seal(batch); });
}

void Gate::waitForTurn(uint64_t lane) {
  const Pace pace(purse_.ceiling());
  bool hasRunOut = false;
  uint64_t batchesPaid = 0;
  Nanos progressAt = monotonicNow();
  for (;;) {
    Nanos wakeAt{};
    bool isLastWait = false;
    {
      const Lock lock(mutex_);
      if (!isStopped_) {
        meter_.collect();
      }
      const Nanos now = monotonicNow();
      const Nanos balance = purse_.balance(now);
      if (balance < 0ns && !std::exchange(hasRunOut, true)) {
        sealOpenedBefore(now);
      }
      const Meter::Load load = meter_.load(lane);
      const int64_t window = pace.window(balance);
      const bool hasRoom =
          load.launches + lanes_.launches() <= window - window / kSmallestBatchShare &&
          load.onLane < pace.queue(balance) && load.batches < kMostBatches;
      progressAt = std::exchange(batchesPaid, meter_.batchesPaid()) == meter_.batchesPaid()
                       ? progressAt
                       : now;
      if ((balance >= 0ns && (hasRoom || load.batches == 0)) ||
          now - progressAt > Pace::patience(load.expected)) {
        return;
      }
      // With nothing in flight the debt is final. Whoever has waited it out goes, even if a
      // sibling has run up more meanwhile; otherwise one could starve the other.
      isLastWait = load.batches == 0;
      wakeAt = isLastWait ? std::max(purse_.debtPaidAt(), now + pace.shortestPause())
                          : now + std::clamp<Nanos>(load.expected / 8, 10us, 1ms);
    }
    sleepUntil(wakeAt);
    if (isLastWait) {
      return;
    }
  }
}

Gate::Plan Gate::plan(const Route& route, uint64_t work) {
  const Lock lock(mutex_);
  const Nanos now = monotonicNow();
  const Cost cost = costs_.find(work);
  const bool isAlone = !cost.isSmall || sampler_.take(now);
  Plan plan{.batch = {.clock = &route.clock,
                      .serial = isStopped_ ? 0 : route.clock.serial(),
                      .lane = route.lane(),
                      .stream = route.stream,
                      .opener = thisThread(),
                      .begin = route.clock.takeSpare(),
                      .end = isAlone ? route.clock.takeSpare() : nullptr,
                      .sampled = isAlone ? work : 0,
                      .longestCall = longestCall_,
                      .launches = 1,
                      .expected = cost.expected,
                      .openedAt = now,
                      .interruptions = route.streams.interruptions(route.stream)}};
  if (!isAlone) {
    const int64_t window = Pace(purse_.ceiling()).window(purse_.balance(now));
    // Random, so that batches do not fall in step with the program's loop.
    const auto share = static_cast<int64_t>(
        dice_.between(window / kSmallestBatchShare, window / kLargestBatchShare));
    const int64_t unused = window - meter_.load(0).launches - lanes_.launches();
    const int64_t size = std::min(
        {std::min(share, std::max(unused, window / kSmallestBatchShare)) / (lanes_.openCount() + 1),
         sampler_.untilSample()});
    plan.room = std::max<int64_t>(size - 1, 0);
  }
  return plan;
}

void Gate::abandon(EventClock& clock) {
  const RelaxedCapture relaxed;
  const Lock lock(mutex_);
  lanes_.takeIf([&](const Batch& batch) { return batch.clock == &clock; },
                [&](const Batch& batch) { seal(batch); });
  meter_.writeOff(&clock);
  clock.abandonEvents();
}

void Gate::startMeterThread() {
  if (hasMeterThread_.load(std::memory_order_relaxed) || hasMeterThread_.exchange(true)) {
    return;
  }
  // Registered after the driver's own handlers, this runs before them.
  abi::__cxa_atexit([](void* gate) { static_cast<Gate*>(gate)->stop(); }, this, nullptr);
  const PthreadCreate create = findPthreadCreate();
  if (create == nullptr || !startQuietThread(create, *this)) {
    report(Severity::Warning, "cannot start a thread; work is charged at the next launch instead");
  }
}

void Gate::stop() {
  if (process_ != getpid()) {
    return;  // A forked child inherits the exit handler, and nothing else of the gate.
  }
  const RelaxedCapture relaxed;
  const Lock lock(mutex_);
  sealOpenedBefore(Nanos::max());
  meter_.writeOff(nullptr);
  isStopped_ = true;
}

void Gate::run() {
  // Waking the thread costs a launch a system call, so it stays up through short lulls.
  constexpr int kTicksBeforeParking = 100;
  const RelaxedCapture relaxed;
  for (int idleTicks = 0;;) {
    sleepFor(Pace::kTurn);
    {
      const Lock lock(mutex_);
      if (isStopped_) {
        break;
      }
      sealOpenedBefore(monotonicNow() - Pace::kTurn);
      idleTicks = meter_.isIdle() && lanes_.openCount() == 0 ? idleTicks + 1 : 0;
      meter_.collect();
      isParked_ = idleTicks >= kTicksBeforeParking ? 1 : 0;
    }
    while (isParked_ != 0) {
      futexWait(isParked_, 1, 1h);
    }
  }
  // The driver may be gone by now, so this thread must not end and run its destructors.
  for (;;) {
    sleepFor(1h);
  }
}

}  // namespace tranche
