#pragma once

#include "limiter/policy/verdict.h"

namespace tranche {

/// Tells whether the process competes for a CPU, and so how its threads should wait.
///
/// With an idle core, a thread wakes early and spins, so that the card never stands idle. With
/// none, Linux keeps it off the CPU for milliseconds to make up for the time that it has used. It
/// then does better to wake seldom, spin never, and keep more work queued.
class CpuShortage {
 public:
  static constexpr Nanos kLongestSleep = 5ms;

  /// The program's work ended at `workEnded`.
  void noteWait(const Wait& wait, Nanos workEnded) {
    constexpr Nanos kLate = 1500us;
    constexpr Nanos kMemory = 2s;
    if (wait.began < workEnded && wait.ended > workEnded + kLate) {
      // One late return can be chance.
      until_ = wait.ended - lateAt_ < kMemory / 4 || isOn_ ? wait.ended + kMemory : until_;
      lateAt_ = wait.ended;
    }
    isOn_ = wait.ended < until_;
  }

  bool isOn() const { return isOn_; }
  /// How long before a moment a thread wakes for it. A wake-up takes 60 to 200 us.
  Nanos wakeEarly() const { return isOn_ ? 100us : 250us; }
  /// How long a thread sleeps on the strength of an estimate.
  Nanos longestSleep() const { return isOn_ ? kLongestSleep : 1ms; }

 private:
  bool isOn_ = false;
  Nanos lateAt_{};
  Nanos until_{};
};

}  // namespace tranche
