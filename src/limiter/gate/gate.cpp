#include "limiter/gate/gate.h"

#include <sched.h>

namespace tranche {
namespace {

using Kind = Floor::Verdict::Kind;
using Activity = Floor::Activity;
using Pass = Passes::Pass;

/// Returns the event, or null if it could not be recorded.
CUevent record(const Gate::Route& route, CUevent spare) {
  CUevent event = spare != nullptr ? spare : route.clock.makeEvent();
  return event != nullptr && cuda().cuEventRecord(event, route.stream) == CUDA_SUCCESS ? event
                                                                                       : nullptr;
}

/// NCCL's kernels, and vLLM's own all-reduce.
bool isCollective(CUfunction function) {
  const char* name = nullptr;
  if (function == nullptr ||
      (cuda().cuFuncGetName(&name, function) != CUDA_SUCCESS &&
       cuda().cuKernelGetName(&name, reinterpret_cast<CUkernel>(function)) != CUDA_SUCCESS)) {
    return false;
  }
  const std::string_view start(name, strnlen(name, 48));
  return start.find("nccl") != std::string_view::npos ||
         start.find("cross_device_reduce") != std::string_view::npos;
}

}  // namespace

Gate::Gate(Seats seats, unsigned number, std::string_view boardFolder, const CardId& card)
    : number_(number),
      isMetering_(tightestOf(seats).control != Control::Off),
      floor_(seats, boardFolder, card) {
  Passes::enrol(number, floor_.lanes);
}

Pass Gate::passFor(const Route& route, uint64_t work) const {
  constexpr Nanos kTiny = 10us;
  const Cost cost = floor_.costs.find(work);
  if (!isMetering_ || (isRelentless_ && cost.isSmall && cost.expected < kTiny)) {
    return {.kind = Pass::Kind::Unmetered, .cost = cost.expected};
  }
  const auto slot = cost.isSmall ? floor_.lanes.slotOf(route.lane()) : std::nullopt;
  return slot ? Pass{Pass::Kind::Joining, number_, *slot, cost.expected} : Pass{};
}

CUresult Gate::submit(const Route& route, const Work& work, DriverCall call) {
  launchesCounted_.fetch_add(work.represents, std::memory_order_relaxed);
  if (const Pass pass = passFor(route, work.key); pass.kind == Pass::Kind::Unmetered) {
    floor_.purse.payInFull(pass.cost * work.represents);
    return call();
  }
  const Cost cost = floor_.costs.find(work.key);
  const auto slot = mayJoin(cost) ? floor_.lanes.slotOf(route.lane()) : std::nullopt;
  return slot && floor_.lanes.tallyAt(*slot).tryAdd(cost.expected)
             ? call()
             : submitInNewBatch(route, work, call);
}

CUresult Gate::submitInNewBatch(const Route& route, const Work& work, DriverCall call) {
  // An event recorded during a capture would become part of the program's graph.
  if (isCapturing(route.stream)) {
    return call();
  }
  const Cost cost = floor_.costs.find(work.key);
  const bool waitsForPeers = cost.isKnown ? cost.isCollective : isCollective(work.function);
  Plan next;
  {
    const RelaxedCapture relaxed;
    close(route);
    waitForTurn(route, work.key);
    next = plan(route, work, waitsForPeers);
    next.batch.begin = record(route, next.batch.begin);
  }
  Batch& batch = next.batch;
  if (batch.sampled == 0) {
    const Lock lock(mutex_);
    auto displace = [&](const Batch& displaced) { floor_.seal(displaced); };
    if (floor_.lanes.open(batch, next.room, next.length, displace)) {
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
  --launching_;
  if (isDozing_.load() != 0 && isDozing_.exchange(0) != 0) {
    futexWake(isDozing_);
  }
  return status;
}

void Gate::waitForTurn(const Route& route, uint64_t work) {
  Floor::Wait wait{route.lane(), floor_.costs.find(work).expected};
  for (bool hasClosed = false;;) {
    Floor::Verdict verdict{Kind::Go};
    {
      const Lock lock(mutex_);
      verdict = isStopped_ ? verdict : floor_.judge(wait);
      if (verdict.kind == Kind::Drain && hasClosed) {
        floor_.sealOpenedBefore(Nanos::max());
      }
      hasCompany_ = floor_.turn.hasCompany();
      isUnopposed_ = floor_.isUnopposed();
      if (verdict.kind == Kind::Go) {
        ++launching_;
        return;
      }
    }
    const Nanos now = monotonicNow();
    if (verdict.kind == Kind::Drain && !std::exchange(hasClosed, true)) {
      closeOwnBatches(route.clock, route.streams);
    } else if (verdict.kind == Kind::Queue) {
      floor_.turn.wait(verdict.retry);
    } else if (verdict.retry.retryAt > now) {
      sleepFor(verdict.retry.retryAt - now);
    } else {
      sched_yield();
    }
    if (verdict.kind == Kind::Pause || verdict.kind == Kind::Queue) {
      floor_.purse.countWait(now, monotonicNow());
    }
  }
}

Gate::Plan Gate::plan(const Route& route, const Work& work, bool isCollective) {
  const Lock lock(mutex_);
  const Nanos now = monotonicNow();
  const Cost cost = floor_.costs.find(work.key);
  // Each of our events adds a few microseconds to the work around it.
  const bool isSpared = isUnopposed_ || floor_.turn.isUrgent();
  const bool isAlone = !mayJoin(cost) || floor_.sampler.take(now, isSpared ? 4 : 1);
  Plan plan{.batch = {.clock = &route.clock,
                      .serial = isStopped_ ? 0 : route.clock.serial(),
                      .lane = route.lane(),
                      .stream = route.stream,
                      .opener = thisThread(),
                      .begin = route.clock.takeSpare(),
                      .end = isAlone ? route.clock.takeSpare() : nullptr,
                      .sampled = isAlone ? work.key : 0,
                      .longestCall = longestCall_,
                      .collective = isCollective ? floor_.gang.countCollective(now) : 0,
                      .launches = 1,
                      .expected = cost.expected,
                      .openedAt = now,
                      .interruptions = route.streams.interruptions(route.stream)}};
  if (!isAlone) {
    const int64_t window = Pace(floor_.purse.ceiling()).window(floor_.purse.balance(now));
    const int64_t smallest = Pace::smallestBatch(window);
    // Random, so that batches do not fall in step with the program's loop.
    const auto share =
        static_cast<int64_t>(dice_.between(smallest, 2 * smallest)) + (isSpared ? smallest : 0);
    const int64_t unused = window - floor_.meter.load(0, now).launches - floor_.lanes.launches();
    const int64_t size =
        std::min(std::min(share, std::max(unused, smallest)) / (floor_.lanes.openCount() + 1),
                 floor_.sampler.untilSample());
    plan.room = std::max<int64_t>(size - 1, 0);
    plan.length = floor_.turn.mustBeBrief() ? Tally::kBrief
                  : isSpared                ? Tally::kLongest
                                            : Tally::kUsual;
  }
  return plan;
}

// A batch left open over a wait is charged by estimate, which a rare long launch would slip past.
// Closing it costs about 5 us, so that is paid for out of the time that waits have been taking.
// With company it is always closed, since its end is when the card can be handed on.
CUresult Gate::await(EventClock& clock, const Streams& streams, DriverCall call) {
  constexpr int64_t kMostCloses = 16;
  if (hasCompany_ || closesEarned_.load(std::memory_order_relaxed) > 0) {
    closeOwnBatches(clock, streams);
  }
  const Nanos start = monotonicNow();
  const CUresult status = call();
  const Nanos waitPerClose = isUnopposed_ ? 2ms : 250us;
  if (const int64_t earned = (monotonicNow() - start) / waitPerClose; earned > 0) {
    closesEarned_ = std::min(std::max<int64_t>(closesEarned_, 0) + earned, kMostCloses);
  }
  return status;
}

void Gate::closeOwnBatches(EventClock& clock, const Streams& streams) {
  const Lock streamsLock(streamsMutex_);
  auto nextStream = [&] {
    const Lock lock(mutex_);
    return floor_.lanes.findStream(
        [&](const Batch& batch) { return batch.clock == &clock && batch.opener == thisThread(); });
  };
  while (CUstream stream = nextStream()) {
    const RelaxedCapture relaxed;
    const InContext inContext(clock.context());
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
    batch = floor_.lanes.take(route.lane());
    spare = batch ? route.clock.takeSpare() : nullptr;
    launching_ += batch ? 1 : 0;
  }
  if (batch) {
    batch->wasInterrupted = batch->interruptions != route.streams.interruptions(route.stream);
    finish(route, *batch, spare);
    --launching_;
  }
}

void Gate::finish(const Route& route, Batch batch, CUevent spare) {
  batch.closedAt = monotonicNow();
  batch.end = isCapturing(route.stream) ? nullptr : record(route, spare);
  batch.allowForHostStall(monotonicNow());
  const Lock lock(mutex_);
  floor_.sampler.count(batch.sampled == 0 ? batch.launches : 0);
  floor_.meter.add(batch);
}

void Gate::abandon(EventClock& clock) {
  const RelaxedCapture relaxed;
  const Lock lock(mutex_);
  floor_.lanes.takeIf([&](const Batch& batch) { return batch.clock == &clock; },
                      [&](const Batch& batch) { floor_.seal(batch); });
  floor_.meter.writeOff(&clock);
  clock.abandonEvents();
}

Board::Seating Gate::report(const Report& report) {
  const Lock lock(mutex_);
  if (isStopped_) {
    return Board::Seating::Seated;
  }
  const Board::Seating seating = floor_.turn.join();
  floor_.turn.report(report, monotonicNow());
  return seating;
}

// Metering costs an empty launch 1.5%. Where it decides nothing, a sample will do.
void Gate::reviewPace(Nanos now) {
  constexpr Nanos kSpan = 50ms;
  constexpr Nanos kRelentlessGap = 25us;
  // Now and then the estimates are brought up to date.
  constexpr unsigned kSpansPerCheck = 32;
  bool isRelentless = isRelentless_ && floor_.isUnopposed();
  if (now - countedSince_ >= kSpan) {
    isRelentless = launchesCounted_.exchange(0) * kRelentlessGap >= now - countedSince_ &&
                   floor_.isUnopposed() && floor_.turn.isHeld() && ++reviews_ % kSpansPerCheck != 0;
    countedSince_ = now;
  }
  if (isRelentless_.exchange(isRelentless) != isRelentless) {
    Passes::revokeAll();
  }
}

bool Gate::tendUntil(Nanos time) {
  const RelaxedCapture relaxed;
  for (Nanos now = monotonicNow(); now < time; now = monotonicNow()) {
    std::optional<Nanos> rest;
    uint32_t dozes = 0;
    {
      const Lock lock(mutex_);
      if (isStopped_) {
        return false;
      }
      rest = floor_.tend(isRelentless_    ? Activity::Launching
                         : launching_ > 0 ? Activity::InCall
                                          : Activity::None);
      hasCompany_ = floor_.turn.hasCompany();
      isUnopposed_ = floor_.isUnopposed();
      reviewPace(now);
      isDozing_ = dozes = floor_.turn.isHeld() ? 0 : 1;
    }
    futexWait(isDozing_, dozes, std::min(rest.value_or(1h), time - now));
  }
  return true;
}

void Gate::stop() {
  // A signal handler may have called exit on a thread that holds the lock.
  if (!mutex_.tryLockFor(1s)) {
    return;
  }
  const RelaxedCapture relaxed;
  floor_.sealOpenedBefore(Nanos::max());
  floor_.meter.writeOff(nullptr);
  floor_.turn.leave(monotonicNow());
  isStopped_ = true;
  mutex_.unlock();
}

}  // namespace tranche
