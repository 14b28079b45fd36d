#include "limiter/metering/meter.h"

#include "limiter/metering/launch_cache.h"

namespace tranche {
namespace {

using Progress = EventClock::Progress;

// Well inside the timeline's reach, so that long kernels on two streams are paid for once.
constexpr Nanos kLongRun = 50ms;
constexpr Nanos kLongestCollective = 10ms;

Nanos scaled(Nanos time, double factor) {
  return Nanos(static_cast<int64_t>(static_cast<double>(time.count()) * factor));
}

/// The part of the usage that falls after `from`, if it was spread evenly.
Nanos busyAfter(const Usage& usage, Nanos from) {
  if (from <= usage.begin || from >= usage.end) {
    return from <= usage.begin ? usage.busy : 0ns;
  }
  return scaled(usage.busy, 1.0 * (usage.end - from) / (usage.end - usage.begin));
}

}  // namespace

void Meter::add(const Batch& batch) {
  history_.batchedLaunches += batch.sampled == 0 ? batch.launches : 0;
  lastClosedAt_ = std::max(lastClosedAt_, batch.closedAt);
  if (batch.begin != nullptr && batch.serial == batch.clock->serial()) {
    inFlight_.push(batch);
  } else {
    budget_.payInFull(batch.expected);
  }
}

void Meter::pay(Batch& batch, Usage usage, bool wasAlone) {
  if (!wasAlone) {
    usage.busy -= batch.paid;
  } else if (batch.paidUntil > usage.begin) {
    usage.begin = batch.paidUntil;
    usage.busy = std::min(usage.busy, usage.end - usage.begin);
  }
  if (usage.busy > 0ns) {
    budget_.pay(usage);
    batch.paid += usage.busy;
    history_.busy += usage.busy;
  }
  batch.paidUntil = usage.end;
}

/// Returns what the table now expects of the launch, or its time if that is known to be its own.
Nanos Meter::learn(const Batch& batch, const EventClock::Reading& reading, Nanos took) {
  const bool isHostBound = history_.isHostBound;
  const CostTable::Memory memory{
      // Between calibrations the mean must stand for all of a function's launches.
      .ofMean = !isHostBound && interference_.processes() > 0 ? 64 : 4,
      // In a host-bound job's batch, a long launch ends before the batch does and leaves no trace.
      .ofPeak = isHostBound && budget_.ceiling() < kWholeCard ? 512 : 64};
  // The driver leaves a process only when its queue is empty or its slice is over.
  const bool hadFreshSlice =
      isHostBound && reading.began > batch.endRecordedAt && batch.workAhead < 1ms;
  const Cost before = costs_.find(batch.sampled);
  bool isOwnTime = true;
  if (interference_.wasAlone(reading.began, reading.ended)) {
    costs_.learn(batch.sampled, took, memory);
  } else if (hadFreshSlice) {
    took = std::min(took, std::max(before.expected, interference_.leastOwnPart(took)));
    costs_.learn(batch.sampled, took, memory);
  } else if (isHostBound || !before.wasTimedClean) {
    isOwnTime = costs_.learnUpperBound(batch.sampled, took, memory);
  }
  if (batch.role != KernelRole::Plain) {
    costs_.setRole(batch.sampled, batch.role);
  }
  const Cost after = costs_.find(batch.sampled);
  if (before.isSmall && !after.isSmall) {
    LaunchCache::invalidateAll();
  }
  return isHostBound && isOwnTime ? took : after.expected;
}

void Meter::countDelay(const Usage& usage) {
  if (const Nanos from = std::max(waitsFrom_, history_.busyUntil); usage.end > from) {
    history_.delayed += usage.end - from - busyAfter(usage, from);
  }
}

void Meter::settle(Batch& batch, const EventClock::Reading& reading, Nanos now) {
  const bool isTimed = batch.end != nullptr;
  Usage usage = isTimed ? batch.usage(reading.began, reading.ended) : batch.usage(reading.began);
  if (batch.collective != 0) {
    collectives_.noteFinished(batch.collective, now);
    // It has spun through a peer's pause. Paying for that would cause the next one.
    usage.busy =
        usage.busy > kLongestCollective ? std::min(batch.expected, kLongestCollective) : usage.busy;
  }
  const bool isSample = batch.sampled != 0 && isTimed;
  const Interference::Timing timing{
      .measured = usage.busy,
      .expected = isSample ? learn(batch, reading, usage.busy) : batch.expected,
      .backlog = isTimed ? std::min(batch.backlog(reading.began, usage.end), usage.busy) : 0ns,
      .waitedForSlice = reading.began < batch.closedAt};
  const bool wasAlone = interference_.wasAlone(reading.began, usage.end);
  if (wasAlone) {
    interference_.noteAlone(timing);
    history_.timedAlone += usage.busy;
  } else {
    usage.busy = interference_.ownPart(timing, history_.isHostBound);
    // An estimate that is too high takes nothing off, and must be found out too.
    history_.discounted += std::max(timing.measured - usage.busy, usage.busy / 8);
  }
  bottleneck_.note(batch.openedAt, batch.closedAt, batch.launches,
                   isSample ? usage.busy : std::min(usage.busy, batch.expected));
  if (!wasAlone && !history_.isHostBound) {
    // Streams that overlap pay once. The timeline cannot tell, since the estimates leave it room.
    usage.busy = busyAfter(usage, history_.busyUntil);
  }
  countDelay(usage);
  pay(batch, usage, wasAlone);
  history_.busyUntil = std::max(history_.busyUntil, usage.end);
  history_.lag = usage.end - batch.closedAt;
  history_.isHostBound = bottleneck_.isHost();
  history_.isUnpredictable = interference_.isUnpredictable();
  history_.isInDoubt = interference_.isInDoubt();
}

bool Meter::account(Batch& batch, const EventClock::Reading& reading, Nanos now) {
  switch (reading.progress) {
    case Progress::Queued:
      return false;
    case Progress::Running:
      batch.beganAt = reading.began;
      if (batch.collective == 0 &&
          now - std::max({reading.began, batch.closedAt, batch.paidUntil}) > kLongRun &&
          !batch.wasInterrupted) {
        Usage usage = batch.usage(reading.began, now);
        const bool wasAlone = interference_.wasAlone(reading.began, now);
        // Time-slicing gives it at least an equal part. The rest is paid at its end.
        usage.busy /= wasAlone ? 1 : interference_.processes() + 1;
        pay(batch, usage, wasAlone);
      }
      return false;
    case Progress::Finished:
      settle(batch, reading, now);
      break;
    case Progress::Lost:
      budget_.payInFull(batch.expected);
      break;
  }
  batch.clock->retire(batch, reading);
  history_.progressAt = now;
  return true;
}

void Meter::collect(bool isLaunching) {
  waitsFrom_ = isLaunching ? Nanos::max() : lastClosedAt_;
  // A stream finishes its batches in order, so there is no use in asking past an unfinished one.
  std::array<uint64_t, 16> busyLanes{};
  size_t busyCount = 0;
  const Nanos now = monotonicNow();
  inFlight_.eraseIf([&](Batch& batch) {
    if (std::ranges::count(busyLanes, batch.lane) != 0) {
      return false;
    }
    const bool isDone = account(batch, batch.clock->read(batch, now), now);
    if (!isDone) {
      busyLanes[busyCount++ % busyLanes.size()] = batch.lane;
    }
    return isDone;
  });
}

void Meter::writeOff(const EventClock* clock) {
  const Nanos now = monotonicNow();
  inFlight_.eraseIf([&](Batch& batch) {
    if (clock != nullptr && batch.clock != clock) {
      return false;
    }
    const EventClock::Reading reading = batch.clock->read(batch, now);
    if (reading.progress == Progress::Queued) {
      budget_.payInFull(batch.expected);
    } else if (!account(batch, reading, now)) {
      // It will run on; the future is free on the timeline.
      const Nanos ends = std::max(reading.began + batch.expected, now);
      pay(batch, {reading.began, ends, ends - reading.began}, true);
    }
    return true;
  });
}

InFlight Meter::inFlight(uint64_t lane, Nanos now) const {
  const double stretch = interference_.stretch();
  // Lanes that share a counter only make the work seem longer.
  std::array<Nanos, 16> leftByLane{};
  InFlight work;
  for (const Batch& batch : inFlight_) {
    const bool hasBegun = batch.beganAt != 0ns;
    const Nanos done = hasBegun ? scaled(now - batch.beganAt, 1 / stretch) : 0ns;
    const Nanos left = std::max(batch.expected - done, 0ns);
    work.oldestClosedAt = work.batches++ == 0 ? batch.closedAt : work.oldestClosedAt;
    work.launches += batch.launches;
    work.expected += batch.expected;
    work.onLane += batch.lane == lane ? batch.expected : 0ns;
    work.leftOnLane += batch.lane == lane ? left : 0ns;
    work.longestLeft =
        std::max(work.longestLeft, leftByLane[batch.lane % leftByLane.size()] += left);
    work.isRunning |= hasBegun;
    work.isLaneWaitingForHost |=
        hasBegun && batch.lane == lane && batch.role == KernelRole::WaitsForHost;
  }
  work.duration = scaled(work.expected, stretch);
  work.longestLeft = scaled(work.longestLeft, stretch);
  return work;
}

}  // namespace tranche
