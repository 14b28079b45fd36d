#include "limiter/gate/gate.h"

#include <sched.h>

namespace tranche {
namespace {

using Kind = LaunchPolicy::Verdict::Kind;
using Activity = LaunchPolicy::Activity;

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

Gate::Gate(TenantCards tenants, unsigned number, std::string_view boardFolder, const CardId& card)
    : number_(number),
      isMetering_(tightestOf(tenants).control != Control::Off),
      policy_(tenants, boardFolder, card) {
  LaunchCache::enrol(number, policy_.openBatches);
}

LaunchCache::Entry Gate::cacheEntryFor(const Route& route, uint64_t work) const {
  constexpr Nanos kTiny = 10us;
  const Cost cost = policy_.costs.find(work);
  if (!isMetering_ || (isSamplingOnly_ && cost.isSmall && cost.expected < kTiny)) {
    return {.kind = LaunchCache::Entry::Kind::Unmetered, .cost = cost.expected};
  }
  const auto slot = cost.isSmall ? policy_.openBatches.cellOf(route.lane()) : std::nullopt;
  return slot ? LaunchCache::Entry{LaunchCache::Entry::Kind::Joining, number_, *slot, cost.expected}
              : LaunchCache::Entry{};
}

CUresult Gate::submit(const Route& route, const Work& work, DriverCall call) {
  launchesCounted_.fetch_add(work.represents, std::memory_order_relaxed);
  if (const LaunchCache::Entry entry = cacheEntryFor(route, work.key);
      entry.kind == LaunchCache::Entry::Kind::Unmetered) {
    policy_.budget.payInFull(entry.cost * work.represents);
    return call();
  }
  const Cost cost = policy_.costs.find(work.key);
  const auto slot = mayJoin(cost) ? policy_.openBatches.cellOf(route.lane()) : std::nullopt;
  return slot && policy_.openBatches.counterAt(*slot).tryAdd(cost.expected)
             ? call()
             : submitInNewBatch(route, work, call);
}

CUresult Gate::submitInNewBatch(const Route& route, const Work& work, DriverCall call) {
  // An event recorded during a capture would become part of the program's graph.
  if (isCapturing(route.stream)) {
    return call();
  }
  const Cost cost = policy_.costs.find(work.key);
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
    auto displace = [&](const Batch& displaced) { policy_.seal(displaced); };
    if (policy_.openBatches.open(batch, next.room, next.length, displace)) {
      LaunchCache::invalidateAll();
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
  LaunchPolicy::Wait wait{route.lane(), policy_.costs.find(work).expected};
  for (bool hasClosed = false;;) {
    LaunchPolicy::Verdict verdict{Kind::Go};
    {
      const Lock lock(mutex_);
      verdict = isStopped_ ? verdict : policy_.decide(wait);
      if (verdict.kind == Kind::Drain && hasClosed) {
        policy_.sealOpenedBefore(Nanos::max());
      }
      hasNeighbour_ = policy_.turn.hasNeighbour();
      isUnconstrained_ = policy_.isUnconstrained();
      if (verdict.kind == Kind::Go) {
        ++launching_;
        return;
      }
    }
    const Nanos now = monotonicNow();
    if (verdict.kind == Kind::Drain && !std::exchange(hasClosed, true)) {
      closeOwnBatches(route.clock, route.streams);
    } else if (verdict.kind == Kind::Queue) {
      policy_.turn.wait(verdict.retry);
    } else if (verdict.retry.retryAt > now) {
      sleepFor(verdict.retry.retryAt - now);
    } else {
      sched_yield();
    }
    if (verdict.kind == Kind::Pause || verdict.kind == Kind::Queue) {
      policy_.budget.countWait(now, monotonicNow());
    }
  }
}

Gate::Plan Gate::plan(const Route& route, const Work& work, bool isCollective) {
  const Lock lock(mutex_);
  const Nanos now = monotonicNow();
  const Cost cost = policy_.costs.find(work.key);
  // Each of our events adds a few microseconds to the work around it.
  const bool isSpared = isUnconstrained_ || policy_.turn.isUrgent();
  const bool isAlone = !mayJoin(cost) || policy_.sampler.take(now, isSpared ? 4 : 1);
  Plan plan{.batch = {.clock = &route.clock,
                      .serial = isStopped_ ? 0 : route.clock.serial(),
                      .lane = route.lane(),
                      .stream = route.stream,
                      .opener = thisThread(),
                      .begin = route.clock.takeSpare(),
                      .end = isAlone ? route.clock.takeSpare() : nullptr,
                      .sampled = isAlone ? work.key : 0,
                      .longestCall = longestCall_,
                      .collective = isCollective ? policy_.collectives.countCollective(now) : 0,
                      .launches = 1,
                      .expected = cost.expected,
                      .openedAt = now,
                      .interruptions = route.streams.interruptions(route.stream)}};
  if (!isAlone) {
    const int64_t window =
        QueueLimits(policy_.budget.ceiling()).window(policy_.budget.balance(now));
    const int64_t smallest = QueueLimits::smallestBatch(window);
    // Random, so that batches do not fall in step with the program's loop.
    const auto share =
        static_cast<int64_t>(dice_.between(smallest, 2 * smallest)) + (isSpared ? smallest : 0);
    const int64_t unused =
        window - policy_.meter.load(0, now).launches - policy_.openBatches.launches();
    const int64_t size = std::min(
        std::min(share, std::max(unused, smallest)) / (policy_.openBatches.openCount() + 1),
        policy_.sampler.untilSample());
    plan.room = std::max<int64_t>(size - 1, 0);
    plan.length = policy_.turn.mustKeepQueueShort() ? BatchCounter::kBrief
                  : isSpared                        ? BatchCounter::kLongest
                                                    : BatchCounter::kUsual;
  }
  return plan;
}

// A batch left open over a wait is charged by estimate, which a rare long launch would slip past.
// Closing it costs about 5 us, so that is paid for out of the time that waits have been taking.
// With company it is always closed, since its end is when the card can be handed on.
CUresult Gate::await(EventClock& clock, const Streams& streams, DriverCall call) {
  constexpr int64_t kMostCloses = 16;
  if (hasNeighbour_ || closesEarned_.load(std::memory_order_relaxed) > 0) {
    closeOwnBatches(clock, streams);
  }
  const Nanos start = monotonicNow();
  const CUresult status = call();
  const Nanos waitPerClose = isUnconstrained_ ? 2ms : 250us;
  if (const int64_t earned = (monotonicNow() - start) / waitPerClose; earned > 0) {
    closesEarned_ = std::min(std::max<int64_t>(closesEarned_, 0) + earned, kMostCloses);
  }
  return status;
}

void Gate::closeOwnBatches(EventClock& clock, const Streams& streams) {
  const Lock streamsLock(streamsMutex_);
  auto nextStream = [&] {
    const Lock lock(mutex_);
    return policy_.openBatches.findStream(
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
    batch = policy_.openBatches.take(route.lane());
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
  policy_.sampler.count(batch.sampled == 0 ? batch.launches : 0);
  policy_.meter.add(batch);
}

void Gate::abandon(EventClock& clock) {
  const RelaxedCapture relaxed;
  const Lock lock(mutex_);
  policy_.openBatches.takeIf([&](const Batch& batch) { return batch.clock == &clock; },
                             [&](const Batch& batch) { policy_.seal(batch); });
  policy_.meter.writeOff(&clock);
  clock.abandonEvents();
}

Board::Membership Gate::report(const Report& report) {
  const Lock lock(mutex_);
  if (isStopped_) {
    return Board::Membership::Joined;
  }
  const Board::Membership membership = policy_.turn.join();
  policy_.turn.report(report, monotonicNow());
  return membership;
}

// Metering costs an empty launch 1.5%. Where it decides nothing, a sample will do.
void Gate::reviewPace(Nanos now) {
  constexpr Nanos kSpan = 50ms;
  constexpr Nanos kRelentlessGap = 25us;
  // Now and then the estimates are brought up to date.
  constexpr unsigned kSpansPerCheck = 32;
  bool isSamplingOnly = isSamplingOnly_ && policy_.isUnconstrained();
  if (now - countedSince_ >= kSpan) {
    isSamplingOnly = launchesCounted_.exchange(0) * kRelentlessGap >= now - countedSince_ &&
                     policy_.isUnconstrained() && policy_.turn.isHeld() &&
                     ++reviews_ % kSpansPerCheck != 0;
    countedSince_ = now;
  }
  if (isSamplingOnly_.exchange(isSamplingOnly) != isSamplingOnly) {
    LaunchCache::invalidateAll();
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
      rest = policy_.onTick(isSamplingOnly_  ? Activity::Launching
                            : launching_ > 0 ? Activity::InCall
                                             : Activity::None);
      hasNeighbour_ = policy_.turn.hasNeighbour();
      isUnconstrained_ = policy_.isUnconstrained();
      reviewPace(now);
      isDozing_ = dozes = policy_.turn.isHeld() ? 0 : 1;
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
  policy_.sealOpenedBefore(Nanos::max());
  policy_.meter.writeOff(nullptr);
  policy_.turn.leave(monotonicNow());
  isStopped_ = true;
  mutex_.unlock();
}

}  // namespace tranche
