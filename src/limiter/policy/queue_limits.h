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

  /// The most that a stream has queued while another tenant is about, and while that one is urgent
  /// or light.
  static constexpr Nanos kSharedQueue = 5ms;
  static constexpr Nanos kShortQueue = 500us;

  /// A batch is cut at about one of these lengths: where our events cost most; so that charges keep
  /// up with the work; and so that another tenant need not wait.
  static constexpr Nanos kLongestBatch = 8ms;
  static constexpr Nanos kUsualBatch = 2ms;
  static constexpr Nanos kShortBatch = 200us;
  /// A long batch takes the launches that the host makes in one to two times this.
  static constexpr Nanos kLongBatchSpan = 20ms;

  /// The driver blocks a launch behind about 1,020 others. A process that it blocks looks as if
  /// the host held it back, so one that runs side by side stops short of that.
  static constexpr int64_t kDriverQueue = 960;

  explicit QueueLimits(unsigned ceiling)
      : ceiling_(ceiling), rest_(std::max(kWholeCard - ceiling, 1U)) {}

  /// How many launches may be in flight.
  int64_t window(Nanos balance) const {
    constexpr int64_t kFewest = 8;
    constexpr int64_t kMost = 4096;
    return std::clamp(runTime(balance + kLongestPause * ceiling_ / kWholeCard) / kSurprise, kFewest,
                      kMost);
  }

  /// The same for a host-bound process whose work finishes on time. The small batches of `window`
  /// would cost it a tenth of its speed. A process that its ceiling holds back saves little credit,
  /// and so keeps the small window.
  int64_t hostBoundWindow(Nanos balance) const {
    constexpr Nanos kLittleCredit = 15ms;
    constexpr Nanos kCreditPerLaunch = 25us;
    return std::max(window(balance),
                    std::min((balance - kLittleCredit) / kCreditPerLaunch, kDriverQueue));
  }

  /// A batch holds one to two times this, so that the card never runs dry.
  static int64_t smallestBatch(int64_t window) { return window / kBatchesPerWindow; }
  static int64_t windowFor(int64_t smallestBatch) { return smallestBatch * kBatchesPerWindow; }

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
  static constexpr int64_t kBatchesPerWindow = 6;

  /// How long `credit` lasts, given that running earns too.
  Nanos runTime(Nanos credit) const { return credit * kWholeCard / rest_; }

  int64_t ceiling_;
  int64_t rest_;
};

}  // namespace tranche
