#pragma once

#include <utility>

#include "limiter/policy/environment.h"
#include "limiter/policy/queue_limits.h"
#include "limiter/policy/verdict.h"

namespace tranche {

/// Tells when a launch must go after all. Work in flight that does not finish may be waiting for
/// the very launch that we hold back.
class StallDetector {
 public:
  bool isStalled(PendingLaunch& launch, const Moment& moment, const WorkHistory& history,
                 bool isCapped) {
    const auto& [now, balance, work] = moment;
    // Other streams may be moving all the while.
    if (std::exchange(launch.oldestSeen, work.oldestClosedAt) != work.oldestClosedAt) {
      launch.movedAt = now;
    }
    stalls_ = history.progressAt > stalledAt_ ? 0 : stalls_;
    // Under a ceiling, what looks stalled may be one long kernel, and the queue must stay short.
    const bool canHurry = !work.isRunning || !isCapped;
    const Nanos patience =
        QueueLimits::patience(work.duration) / (1 << (canHurry ? std::min(stalls_, 20U) : 0));
    if (work.batches == 0 || now - launch.movedAt <= patience) {
      return false;
    }
    ++stalls_;
    stalledAt_ = now;
    return true;
  }

 private:
  /// Launches in a row that were let past work which is not moving.
  unsigned stalls_ = 0;
  Nanos stalledAt_{};
};

}  // namespace tranche
