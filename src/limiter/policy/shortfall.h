#pragma once

#include <algorithm>

#include "base/clock.h"

namespace tranche {

/// Tells when a process that runs side by side gets less than its tenant's share.
///
/// A share of N% promises as much as having the card alone for N% of the time would give. So the
/// promise is kept if the tenant has N% of the card's time, or if the process runs at N% of its
/// speed alone. It is short only while both fail.
class Shortfall {
 public:
  struct Interval {
    Nanos length;
    /// The share of `length`.
    Nanos promised;
    /// The tenant's time on the card, with any time that was reserved for it and stayed idle.
    Nanos received;
    /// How much sooner the process would have got as far with the card to itself.
    Nanos delayed;
    /// Work that will be in `received` once it has finished.
    Nanos inFlight;
  };

  void advance(const Interval& interval) {
    const auto& [length, promised, received, delayed, inFlight] = interval;
    // A long launch is paid for at its end, and what it left owing must outlast that moment.
    mostOwed_ = inFlight > 0ns ? kMostOwed + inFlight : mostOwed_;
    timeOwed_ = std::clamp(timeOwed_ + promised - received, -kMostAhead, mostOwed_);
    progressOwed_ =
        std::clamp(progressOwed_ + promised - (length - delayed), -kMostAhead, mostOwed_);
    hasShareLeft_ = timeOwed_ > (hasShareLeft_ ? 0ns : kWorthClaiming);
    isShort_ = std::min(timeOwed_, progressOwed_) > (isShort_ ? 0ns : kWorthClaiming + inFlight);
  }

  /// Call while the ceiling holds the process back. It has then had all that it was promised.
  void clear() {
    timeOwed_ = std::min(timeOwed_, 0ns);
    progressOwed_ = std::min(progressOwed_, 0ns);
    isShort_ = hasShareLeft_ = false;
  }

  bool isShort() const { return isShort_; }
  /// Whether it has lately run well above its share of its speed alone.
  bool isWellAhead() const { return progressOwed_ < -kMostAhead / 2; }
  /// Whether the tenant has lately had less of the card's time than its share.
  bool hasShareLeft() const { return hasShareLeft_; }

 private:
  /// These bound how long the past counts, so that a job is judged anew within about 200 ms.
  static constexpr Nanos kMostOwed = 40ms;
  static constexpr Nanos kMostAhead = 30ms;
  /// The others take a few milliseconds to leave the card, so a smaller debt is left to grow.
  static constexpr Nanos kWorthClaiming = 8ms;

  Nanos mostOwed_ = kMostOwed;
  Nanos timeOwed_ = kMostOwed;
  Nanos progressOwed_ = -kMostAhead;
  bool isShort_ = false;
  bool hasShareLeft_ = true;
};

}  // namespace tranche
