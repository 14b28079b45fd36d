#pragma once

#include <algorithm>

#include "limiter/policy/fair_queue.h"

namespace tranche {

/// The part of its time that a process has lately spent in calls that wait for the card.
///
/// Neighbours cannot have delayed it by more. While that leaves it far above its share, the delay
/// need not be measured, which would take a batch for each wait.
class WaitFraction {
 public:
  /// `waited` is the time since the last call that was spent so.
  void advance(Nanos waited, Nanos now) {
    const Nanos length = std::min(now - std::exchange(advancedAt_, now), kMemory);
    recent_ = std::min(recent_ + waited - recent_ * length.count() / kMemory.count(), kMemory);
  }

  /// `entitlement` is in the units of FairQueue's weights.
  bool isHarmlessTo(int64_t entitlement) const {
    return 3 * recent_ < kMemory - kMemory * entitlement / FairQueue::kWholeWeight;
  }

 private:
  static constexpr Nanos kMemory = 50ms;

  Nanos recent_ = kMemory;
  Nanos advancedAt_{};
};

}  // namespace tranche
