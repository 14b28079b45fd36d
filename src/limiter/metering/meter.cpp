#include "limiter/metering/meter.h"

#include "limiter/metering/launch_cache.h"

namespace tranche {
namespace {

using Progress = EventClock::Progress;

// Well inside the timeline's reach, so that long kernels on two streams are paid for once.
constexpr Nanos kLongRun = 50ms;
constexpr Nanos kLongestCollective = 10ms;

}  // namespace

void Meter::add(const Batch& batch) {
  if (batch.begin != nullptr && batch.serial == batch.clock->serial()) {
    inFlight_.push(batch);
  } else {
    budget_.payInFull(batch.expected);
  }
}

void Meter::pay(Batch& batch, Usage usage) const {
  if (batch.paidUntil > usage.begin) {
    usage.begin = batch.paidUntil;
    usage.busy = std::min(usage.busy, usage.end - usage.begin);
  }
  if (usage.busy > 0ns) {
    budget_.pay(usage);
  }
  batch.paidUntil = usage.end;
}

void Meter::settle(Batch& batch, Usage usage, Nanos now) {
  busyUntil_ = std::max(busyUntil_, usage.end);
  if (batch.collective != 0) {
    collectives_.noteFinished(batch.collective, now);
    // It has spun through a peer's pause. Paying for that would cause the next one.
    usage.busy =
        usage.busy > kLongestCollective ? std::min(batch.expected, kLongestCollective) : usage.busy;
  }
  if (batch.sampled != 0 && batch.end != nullptr &&
      costs_.learn(batch.sampled, usage.busy, batch.collective != 0)) {
    LaunchCache::invalidateAll();
  }
  busySoFar_ += usage.busy;
  pay(batch, usage);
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
        pay(batch, batch.usage(reading.began, now));
      }
      return false;
    case Progress::Finished:
      settle(batch,
             batch.end == nullptr ? batch.usage(reading.began)
                                  : batch.usage(reading.began, reading.ended),
             now);
      break;
    case Progress::Lost:
      budget_.payInFull(batch.expected);
      break;
  }
  batch.clock->retire(batch, reading);
  progressAt_ = now;
  return true;
}

void Meter::collect() {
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
      pay(batch, {reading.began, ends, ends - reading.began});
    }
    return true;
  });
}

Meter::Load Meter::load(uint64_t lane, Nanos now) const {
  // OpenBatches that share a counter only make the work seem longer.
  std::array<Nanos, 16> leftByLane{};
  Load load;
  for (const Batch& batch : inFlight_) {
    const bool hasBegun = batch.beganAt != 0ns;
    const Nanos left =
        hasBegun ? std::max(batch.beganAt + batch.expected - now, 0ns) : batch.expected;
    load.oldestOpenedAt = load.batches++ == 0 ? batch.openedAt : load.oldestOpenedAt;
    load.launches += batch.launches;
    load.expected += batch.expected;
    load.onLane += batch.lane == lane ? batch.expected : 0ns;
    load.leftOnLane += batch.lane == lane ? left : 0ns;
    load.longestLeft =
        std::max(load.longestLeft, leftByLane[batch.lane % leftByLane.size()] += left);
    load.isRunning |= hasBegun;
  }
  return load;
}

}  // namespace tranche
