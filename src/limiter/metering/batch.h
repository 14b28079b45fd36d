#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "abi/cuda_types.h"
#include "limiter/tenant/timeline.h"

namespace tranche {

class EventClock;

/// Launches on one stream that are timed together, between two of our events.
struct Batch {
  /// What a launch takes the host in a tight loop, and with cold caches inside a framework.
  static constexpr Nanos kQuickCall = 5us;
  static constexpr Nanos kSlowCall = 20us;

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
  /// How much of such a batch may be put down to the host's making the launch.
  Nanos longestCall = kSlowCall;
  /// Its number among the tenant's collectives, or zero.
  uint64_t collective = 0;
  int64_t launches = 0;
  Nanos expected{};

  Nanos openedAt{};
  Nanos closedAt{};
  /// Of the stream's waits and host copies: how many there had been, and whether more came.
  uint32_t interruptions = 0;
  bool wasInterrupted = false;
  /// A batch that runs for long pays as it goes.
  Nanos paidUntil{};
  /// Zero until it has been seen to begin.
  Nanos beganAt{};

  /// Call once the end is recorded. If the process was stopped or compiling, the time between the
  /// events was not the card's.
  void allowForHostStall(Nanos now) {
    constexpr Nanos kStall = 200ms;
    const bool mayBlock = longestCall == kQuickCall;
    if (now - (sampled == 0 || mayBlock ? closedAt : openedAt) > kStall) {
      sampled = 0;
      closedAt = now;
    }
  }

  /// What a batch took, given when its events fired.
  Usage usage(Nanos began, Nanos ended) const {
    if (sampled != 0) {
      // The events' own time, and on an idle stream that of making the launch.
      const Nanos overhead = std::clamp<Nanos>(closedAt - began, 1300ns, longestCall);
      began += std::min(overhead, (ended - began) * 3 / 4);
      return {began, ended, ended - began};
    }
    // Once all were submitted, the stream cannot have been idle until it finished.
    const Nanos certain = wasInterrupted ? 0ns : ended - std::max(began, closedAt);
    return {began, ended, std::min(std::max(expected, certain), ended - began)};
  }

  /// The same for a batch with no end event.
  Usage usage(Nanos began) const { return {began, std::max(began + expected, closedAt), expected}; }
};

/// The launches that have joined an open batch. Any thread adds to it with no lock.
class BatchCounter {
 public:
  /// A batch is cut at about one of these lengths: where our events cost most; so that charges keep
  /// up with the work; and so that another tenant need not wait.
  static constexpr Nanos kLongest = 8ms;
  static constexpr Nanos kUsual = 2ms;
  static constexpr Nanos kBrief = 200us;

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
      if (count.launchesLeft == 0 || count.expected >= kLongest) {
        return false;
      }
      if (word_.compare_exchange_weak(seen, seen - kOneLaunch + cost.count(),
                                      std::memory_order_relaxed)) {
        return true;
      }
    }
  }

  Count peek() const { return unpack(word_.load(std::memory_order_relaxed)); }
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
