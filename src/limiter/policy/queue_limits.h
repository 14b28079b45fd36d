#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.h"
#include "state/limits.h"

namespace tranche {

/// How far a tenant under `ceiling` may run ahead of what it has been charged.
///
/// Work is charged when it has run, so whatever is in flight when the credit ends becomes debt,
/// and debt becomes a pause. These bounds keep that pause short even if the estimates are wrong.
class QueueLimits {
 public:
  static constexpr Nanos kTurn = 10ms;
  /// The pause if every launch in flight turns out to take kSurprise.
  static constexpr Nanos kLongestPause = 70ms;
  static constexpr Nanos kSurprise = 1ms;
  static constexpr Nanos kLongestQueue = 80ms;

  explicit QueueLimits(unsigned ceiling)
      : ceiling_(ceiling), rest_(std::max(kWholeCard - ceiling, 1U)) {}

  /// How many launches may be in flight.
  int64_t window(Nanos balance) const {
    constexpr int64_t kFewest = 8;
    constexpr int64_t kMost = 4096;
    return std::clamp(runTime(balance + kLongestPause * ceiling_ / kWholeCard) / kSurprise, kFewest,
                      kMost);
  }

  /// A batch holds one to two times this, so that the card never runs dry.
  static int64_t smallestBatch(int64_t window) { return window / 6; }

  /// How much work, by the estimates, one stream may have in flight.
  Nanos queue(Nanos balance) const {
    const Nanos overdraft = std::min(kTurn, kLongestPause * ceiling_ / kWholeCard / 2);
    return std::min(runTime(std::max(balance, 0ns) + overdraft), kLongestQueue);
  }

  /// A pause earns at least a turn, so that work which overlaps is let in together.
  Nanos shortestPause() const { return std::min<Nanos>(50ms, kTurn * rest_ / ceiling_); }

  /// How long to wait for work in flight that is not finishing: it may be waiting for the very
  /// launch that we hold back.
  static Nanos patience(Nanos inFlight) { return 100ms + 2 * inFlight; }

 private:
  /// How long `credit` lasts, given that running earns too.
  Nanos runTime(Nanos credit) const { return credit * kWholeCard / rest_; }

  int64_t ceiling_;
  int64_t rest_;
};

}  // namespace tranche
