#include "limiter/gate/gate.h"

#include "limiter/captures.h"
#include "limiter/gate/short_slice.h"
#include "limiter/metering/interruptions.h"

namespace tranche {
namespace {

using Kind = Verdict::Kind;
using CacheEntry = LaunchCache::Entry;

/// Returns the event, or null if it could not be recorded.
CUevent record(const Gate::Route& route, CUevent spare) {
  CUevent event = spare != nullptr ? spare : route.clock.makeEvent();
  return event != nullptr && Captures::record(event, route.stream) ? event : nullptr;
}

bool isSureToWait(const Gate::Awaited& awaited) {
  return awaited.stream &&
         (awaited.copiesTo == nullptr || memoryTypeAt(bitsOf(awaited.copiesTo)) == 0);
}

}  // namespace

Gate::Gate(TenantCards tenants, unsigned number, std::string_view boardFolder, const CardId& card)
    : env_(tenants, boardFolder, card),
      number_(number),
      isMetering_(tightestOf(tenants).control != Control::Off) {
  LaunchCache::enrol(number, env_.openBatches());
}

CacheEntry Gate::cacheEntryFor(const Route& route, uint64_t work) const {
  constexpr Nanos kTiny = 10us;
  const Cost cost = env_.costs().find(work);
  if (!isMetering_ || (mode().isSamplingOnly && cost.isSmall && cost.expected < kTiny)) {
    return {.kind = CacheEntry::Kind::Unmetered, .cost = cost.expected};
  }
  const auto cell = cost.isSmall ? env_.openBatches().cellOf(route.lane()) : std::nullopt;
  return cell ? CacheEntry{CacheEntry::Kind::Joining, number_, *cell, cost.expected} : CacheEntry{};
}

CUresult Gate::submit(const Route& route, const Work& work, DriverCall call) {
  launchesCounted_.fetch_add(work.represents, std::memory_order_relaxed);
  const CacheEntry entry = cacheEntryFor(route, work.key);
  if (entry.kind == CacheEntry::Kind::Unmetered) {
    env_.budget().payInFull(entry.cost * work.represents);
    return call();
  }
  const Cost cost = env_.costs().find(work.key);
  const auto cell = mayJoin(cost) ? env_.openBatches().cellOf(route.lane()) : std::nullopt;
  return cell && env_.openBatches().counterAt(*cell).tryAdd(cost.expected)
             ? call()
             : submitInNewBatch(route, work, call);
}

CUresult Gate::submitInNewBatch(const Route& route, const Work& work, DriverCall call) {
  // Captured launches are not work.
  if (isCapturing(route.stream)) {
    return call();
  }
  const Cost cost = env_.costs().find(work.key);
  const KernelRole role = cost.isKnown ? cost.role : roleOf(work.kernel);
  if (role == KernelRole::Collective) {
    hasRunCollectives_ = true;
  }
  close(route);
  waitForTurn(route, work.key, role);
  Opening next = plan(route, work, role);
  Batch& batch = next.batch;
  batch.begin = record(route, batch.begin);
  if (next.plan.isTimedAlone) {
    batch.beginRecordedAt = monotonicNow();
  } else {
    const Lock lock(mutex_);
    auto displace = [&](const Batch& displaced) { env_.seal(displaced); };
    if (env_.openBatches().open(batch, next.plan.room, next.plan.length, displace)) {
      LaunchCache::invalidateAll();
    }
  }
  const CUresult status = call();
  if (next.plan.isTimedAlone) {
    if (status != CUDA_SUCCESS) {
      batch.sampled = 0;
      batch.expected = 0ns;
    }
    finish(route, batch, std::exchange(batch.end, nullptr));
  }
  --launching_;
  if (isDozing_.load() != 0 && isDozing_.exchange(0) != 0) {
    futexWake(isDozing_);
  }
  return status;
}

void Gate::waitForTurn(const Route& route, uint64_t work, KernelRole role) {
  PendingLaunch launch{.lane = route.lane(),
                       .cost = env_.costs().find(work).expected,
                       .lastWait = {waitBeganAt_, waitEndedAt_},
                       .mayWaitForHost = role == KernelRole::WaitsForHost};
  for (bool hasClosed = false;;) {
    Verdict verdict{Kind::Go};
    {
      const Lock lock(mutex_);
      verdict = isStopped_ ? verdict : policy_.decide(launch);
      if (verdict.kind == Kind::Drain && hasClosed) {
        env_.sealOpenedBefore(Nanos::max());
      }
      publishMode();
      if (verdict.kind == Kind::Go) {
        ++launching_;
        return;
      }
    }
    if (verdict.kind == Kind::Drain && !std::exchange(hasClosed, true)) {
      closeOwnBatches(route.clock);
    } else {
      sleepAfter(verdict);
    }
  }
}

// A wait too short to sleep through is spun. On a host with no idle core, sched_yield would give
// the CPU away for 4 ms or more, while the card stood idle.
void Gate::sleepAfter(const Verdict& verdict) const {
  const Nanos now = monotonicNow();
  if (const Nanos length = verdict.retryAt - now; length > 0ns) {
    const ShortSlice slice(mode().isShortOfCpu);
    verdict.kind == Kind::Queue ? env_.board().awaitRing(verdict.bell, length) : sleepFor(length);
  }
  if (verdict.kind == Kind::Pause || verdict.kind == Kind::Queue) {
    env_.budget().countWait(now, monotonicNow());
  }
}

Gate::Opening Gate::plan(const Route& route, const Work& work, KernelRole role) {
  const Lock lock(mutex_);
  const Cost cost = env_.costs().find(work.key);
  const BatchPlan plan = policy_.planBatch(mayJoin(cost));
  const Nanos now = monotonicNow();
  return {
      {.clock = &route.clock,
       .serial = isStopped_ ? 0 : route.clock.serial(),
       .lane = route.lane(),
       .stream = route.stream,
       .opener = thisThread(),
       .begin = route.clock.takeSpare(),
       .end = plan.isTimedAlone ? route.clock.takeSpare() : nullptr,
       .sampled = plan.isTimedAlone ? work.key : 0,
       .isKnownSmall = cost.isSmall,
       .isBlocking = isLaunchBlocking_,
       .workAhead = plan.workAhead,
       .role = role,
       .collective = role == KernelRole::Collective ? env_.collectives().countCollective(now) : 0,
       .launches = 1,
       .expected = cost.expected,
       .openedAt = now,
       .interruptions = Interruptions::of(route.stream)},
      plan};
}

// A batch left open over a wait is charged by estimate, which a rare long launch would slip past.
// Its end also shows how long neighbours delayed the program. Closing it and opening the next
// costs the host up to 40 us, so a process earns each close with this much waiting.
Nanos Gate::waitPerClose() const {
  const Mode now = mode();
  return now.areWaitsHarmless ? 8ms : now.isSideBySide ? 500us : now.isOnlyReported ? 2ms : 250us;
}

void Gate::closeBeforeWait(EventClock& clock) {
  // A holder's end is when the card can be handed on.
  if (mode().takesTurns || waitingSaved_.load(std::memory_order_relaxed) >= waitPerClose()) {
    closeOwnBatches(clock);
  }
}

CUresult Gate::await(EventClock& clock, const Awaited& awaited, DriverCall call) {
  constexpr int64_t kMostCloses = 16;
  const Nanos start = monotonicNow();
  closeBeforeWait(clock);
  ++waiting_;
  if (mode().takesTurns && mode().isShortOfCpu && isSureToWait(awaited)) {
    CUstream stream = *awaited.stream;
    sleepBeforeWait(stream == nullptr ? 0 : Route{clock, stream}.lane(), awaited.until);
  }
  const CUresult status = call();
  --waiting_;
  const Nanos end = monotonicNow();
  waitBeganAt_.store(start, std::memory_order_relaxed);
  waitEndedAt_.store(end, std::memory_order_relaxed);
  nanosWaited_.fetch_add((end - start).count(), std::memory_order_relaxed);
  waitingSaved_.store(std::min(waitingSaved_.load() + end - start, kMostCloses * waitPerClose()),
                      std::memory_order_relaxed);
  return status;
}

void Gate::sleepBeforeWait(uint64_t lane, CUevent until) {
  // An event may stand anywhere in the work, so it is looked at often.
  const Nanos step = until == nullptr ? CpuShortage::kLongestSleep : 1ms;
  auto ask = [&] {
    if (until != nullptr && cuda().cuEventQuery(until) != CUDA_ERROR_NOT_READY) {
      return 0ns;
    }
    const Lock lock(mutex_);
    return isStopped_ ? 0ns : policy_.sleepBeforeWait(lane);
  };
  // The estimates may be too long, so the sleep is taken in steps. The work may also never begin.
  Nanos length = ask();
  const ShortSlice slice(length > 0ns);
  for (const Nanos end = monotonicNow() + length; length > 0ns;) {
    sleepFor(std::min(length, step));
    length = std::min(ask(), end - monotonicNow());
  }
}

void Gate::closeOwnBatches(EventClock& clock) {
  const Lock streamsLock(streamsMutex_);
  auto nextStream = [&] {
    const Lock lock(mutex_);
    return env_.openBatches().findStream(
        [&](const Batch& batch) { return batch.clock == &clock && batch.opener == thisThread(); });
  };
  while (CUstream stream = nextStream()) {
    const InContext inContext(clock.context());
    close({clock, stream});
    waitingSaved_ = std::max(waitingSaved_.load() - waitPerClose(), 0ns);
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
    batch = env_.openBatches().take(route.lane());
    spare = batch ? route.clock.takeSpare() : nullptr;
    launching_ += batch ? 1 : 0;
  }
  if (batch) {
    batch->wasInterrupted = batch->interruptions != Interruptions::of(route.stream);
    finish(route, *batch, spare);
    --launching_;
  }
}

void Gate::finish(const Route& route, Batch batch, CUevent spare) {
  batch.closedAt = monotonicNow();
  batch.end = record(route, spare);
  batch.endRecordedAt = monotonicNow();
  batch.allowForHostStall();
  const Lock lock(mutex_);
  env_.meter().add(batch);
}

void Gate::abandon(EventClock& clock) {
  const Lock lock(mutex_);
  env_.openBatches().takeIf([&](const Batch& batch) { return batch.clock == &clock; },
                            [&](const Batch& batch) { env_.seal(batch); });
  env_.meter().writeOff(&clock);
  clock.abandonEvents();
}

Board::Membership Gate::report(const Report& report, bool swaps) {
  const Lock lock(mutex_);
  if (isStopped_) {
    return Board::Membership::Joined;
  }
  const Board::Membership membership = env_.board().join();
  policy_.report(report, swaps);
  return membership;
}

void Gate::publishMode() {
  const Mode current = policy_.mode();
  const Mode before = mode_.exchange(current);
  if (before.isSamplingOnly != current.isSamplingOnly ||
      (before.isOnlyReported && !current.isOnlyReported)) {
    LaunchCache::invalidateAll();
  }
}

bool Gate::tendUntil(Nanos time) {
  for (Nanos now = monotonicNow(); now < time; now = monotonicNow()) {
    Rest rest{};
    uint32_t dozes = 0;
    {
      const Lock lock(mutex_);
      if (mustLeave_) {
        settleAndLeave();
        return false;
      }
      rest = policy_.onTick({launching_ > 0, waiting_ > 0, launchesCounted_.exchange(0),
                             Nanos(nanosWaited_.exchange(0))});
      publishMode();
      isDozing_ = dozes = rest.until == Rest::Until::Launch ? 1 : 0;
    }
    const Nanos length = std::min(rest.length, time - now);
    const ShortSlice slice(mode().isShortOfCpu);
    rest.until == Rest::Until::Bell ? env_.board().awaitRing(rest.bell, length)
                                    : futexWait(isDozing_, dozes, length);
  }
  return true;
}

void Gate::settleAndLeave() {
  env_.sealOpenedBefore(Nanos::max());
  env_.meter().writeOff(nullptr);
  policy_.leave();
  isStopped_ = true;
  hasLeft_ = 1;
  futexWake(hasLeft_);
}

// A signal handler may have called exit on a thread that holds one of our locks, or one of the
// driver's. So this thread takes none, and does not wait long for the one that does.
void Gate::stop() {
  constexpr Nanos kLongestWait = 500ms;
  mustLeave_ = true;
  for (const Nanos deadline = monotonicNow() + kLongestWait;
       hasLeft_ == 0 && monotonicNow() < deadline;) {
    isDozing_ = 0;
    futexWake(isDozing_);
    futexWait(hasLeft_, 0, 1ms);
  }
}

}  // namespace tranche
