#pragma once

#include <algorithm>

#include "base/clock.h"

namespace tranche {

/// Tells when a GPU-bound process must have the card to itself for a moment, to time its work.
///
/// Beside host-bound processes, its events also take in their slices. It is then charged what the
/// same launches took when it was last alone.
class Calibration {
 public:
  /// How much time may be discounted for each unit of time that the last calibration took.
  static constexpr int64_t kWhenUncapped = 32;
  static constexpr int64_t kWhenCapped = 12;
  static constexpr int64_t kWhenInDoubt = 4;

  struct Interval {
    /// Work that was timed with the card to ourselves, and time put down to other processes.
    Nanos timed;
    Nanos discounted;
    /// Time for which the others were excluded.
    Nanos excluded;
  };

  void advance(const Interval& interval, int64_t ratio) {
    constexpr Nanos kEnough = 16ms;
    // A neighbour's long kernel, or a damaged board, may never leave us alone.
    constexpr Nanos kLongestAttempt = 250ms;
    timed_ += interval.timed;
    spent_ += isDue() ? interval.excluded : 0ns;
    earned_ += interval.discounted / ratio;
    if (timed_ >= kEnough || spent_ >= kLongestAttempt) {
      earned_ = -std::max(spent_, kEnough);
      timed_ = spent_ = 0ns;
    }
  }

  bool isDue() const { return earned_ > 0ns; }

 private:
  Nanos timed_{};
  Nanos spent_{};
  Nanos earned_{};
};

}  // namespace tranche
