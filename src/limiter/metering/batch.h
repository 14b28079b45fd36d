#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "abi/cuda_types.h"
#include "limiter/metering/kernel_role.h"
#include "limiter/policy/queue_limits.h"
#include "limiter/tenant/timeline.h"

namespace tranche {

class EventClock;

/// Launches on one stream that are timed together, between two of our events.
struct Batch {
  EventClock* clock = nullptr;
  /// The clock's serial when the events were taken.
  uint64_t serial = 0;
  uint64_t lane = 0;
  CUstream stream = nullptr;
  /// The thread that opened it.
  const void* opener = nullptr;
  CUevent begin = nullptr;
  /// Null if the stream's thread went away before we could record one.
  CUevent end = nullptr;

  /// The key of the launch, where the batch is one launch timed alone.
  uint64_t sampled = 0;
  /// For such a launch: whether it has been small so far, whether the call that makes it waits for
  /// it to end, and how much of our own work may be ahead of it.
  bool isKnownSmall = false;
  bool isBlocking = false;
  Nanos workAhead{};
  KernelRole role = KernelRole::Plain;
  /// Its number among the tenant's collectives, or zero.
  uint64_t collective = 0;
  int64_t launches = 0;
  Nanos expected{};

  /// By the host's clock: before and after the call that records each event.
  Nanos openedAt{};
  Nanos beginRecordedAt{};
  Nanos closedAt{};
  Nanos endRecordedAt{};
  /// Of the stream's waits and host copies: how many there had been, and whether more came.
  uint32_t interruptions = 0;
  bool wasInterrupted = false;
  /// A batch that runs for long pays as it goes.
  Nanos paidUntil{};
  Nanos paid{};
  /// Zero until it has been seen to begin.
  Nanos beganAt{};

  /// Call once the end is recorded. If the process was stopped, compiling or waiting for a CPU, the
  /// time between the events was not the card's.
  void allowForHostStall() {
    const bool isTimedAlone = sampled != 0 && !isBlocking;
    const Nanos stall = isTimedAlone && isKnownSmall ? kSlowSample : 200ms;
    if (endRecordedAt - (isTimedAlone ? openedAt : closedAt) > stall) {
      sampled = 0;
      closedAt = endRecordedAt;
    }
  }

  /// The time in which the stream must have had work: from when all was submitted, until the end.
  Nanos backlog(Nanos began, Nanos ended) const {
    return wasInterrupted ? 0ns : std::max(ended - std::max(began, closedAt), 0ns);
  }

  /// What a batch took, given when its events fired.
  Usage usage(Nanos began, Nanos ended) const {
    if (sampled != 0) {
      const Nanos busy = launchTime(began, ended);
      return {ended - busy, ended, busy};
    }
    return {began, ended, std::min(std::max(expected, backlog(began, ended)), ended - began)};
  }

  /// The same for a batch with no end event.
  Usage usage(Nanos began) const { return {began, std::max(began + expected, closedAt), expected}; }

 private:
  /// Inside PyTorch, 99 in 100 launches take the host less than this, with both of our events.
  static constexpr Nanos kSlowSample = 60us;

  /// The constants were fitted to CUPTI's times of PyTorch's and JAX's kernels on an H200.
  Nanos launchTime(Nanos began, Nanos ended) const {
    const Nanos span = ended - began;
    // On an idle stream the first event fires at once, while the host is still making the launch.
    const Nanos call = std::min<Nanos>(closedAt - beginRecordedAt, isBlocking ? 5us : 40us);
    const Nanos idle = std::clamp(closedAt - began, 0ns, call);
    const Nanos time = span - idle - (idle > 0ns ? 1800ns : 3000ns);
    // The kernel may also have ended before the host recorded the second event.
    const bool endedUnseen = idle > 0ns && !isBlocking && span < kSlowSample &&
                             span < endRecordedAt - beginRecordedAt + 800ns;
    return std::max(endedUnseen ? std::min<Nanos>(time, 1500ns) : time, std::min<Nanos>(span, 1us));
  }
};

/// The launches that have joined an open batch. Any thread adds to it with no lock.
class BatchCounter {
 public:
  struct Count {
    int64_t launchesLeft;
    Nanos expected;
  };

  /// It starts with `expected` in it, so that it is cut that much sooner.
  void open(int64_t launches, Nanos expected) { word_ = launches * kOneLaunch + expected.count(); }

  /// False when the batch is full or closed.
  bool tryAdd(Nanos cost) {
    for (uint64_t seen = word_.load(std::memory_order_relaxed);;) {
      const Count count = unpack(seen);
      if (count.launchesLeft == 0 || count.expected >= QueueLimits::kLongestBatch) {
        return false;
      }
      if (word_.compare_exchange_weak(seen, seen - kOneLaunch + cost.count(),
                                      std::memory_order_relaxed)) {
        return true;
      }
    }
  }

  Count peek() const { return unpack(word_.load(std::memory_order_relaxed)); }
  /// Lets no more launches join, and returns how many more could have.
  int64_t takeRoom() { return unpack(word_.fetch_and(kOneLaunch - 1)).launchesLeft; }
  Count close() { return unpack(word_.exchange(0)); }

 private:
  static constexpr unsigned kTimeBits = 48;
  static constexpr uint64_t kOneLaunch = uint64_t{1} << kTimeBits;

  static Count unpack(uint64_t word) {
    return {static_cast<int64_t>(word >> kTimeBits), Nanos(word % kOneLaunch)};
  }

  std::atomic<uint64_t> word_{0};
};

}  // namespace tranche
