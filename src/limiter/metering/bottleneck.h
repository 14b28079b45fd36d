#pragma once

#include <algorithm>

#include "limiter/policy/duty_cycle.h"

namespace tranche {

/// Tells whether the host or the card limits a process's speed.
///
/// It replays the batches on a card that the process has to itself, and counts the time that this
/// card would stand idle between launches. A longer gap is left out, since another tenant can take
/// a turn in it. So the answer does not depend on what the neighbours do.
class Bottleneck {
 public:
  /// The host made `launches` between the two times, and they took the card `work`.
  void note(Nanos openedAt, Nanos closedAt, int64_t launches, Nanos work) {
    const Nanos gap = std::max(openedAt - closedAt_, 0ns);
    closedAt_ = std::max(closedAt_, closedAt);
    const bool isPause = gap >= DutyCycle::kGrace;
    queued_ = isPause ? std::max(queued_ - gap, 0ns) : queued_ - gap;
    queued_ += work - std::min(closedAt - openedAt, launches * DutyCycle::kGrace);
    const Nanos idle = std::max(-queued_, 0ns);
    queued_ = std::clamp<Nanos>(queued_, 0ns, kLongestQueue);
    // Time-slicing costs the card about a tenth, so turns pay only if they idle it less than that.
    balance_ = std::clamp<Nanos>(balance_ + idle - work / 6, -kEvidence, 2 * kEvidence);
    isHost_ = balance_ > (isHost_ ? 0ns : kEvidence / 2);
  }

  bool isHost() const { return isHost_; }

 private:
  /// Idle time that changes the answer. It takes six times as much work to change it back.
  static constexpr Nanos kEvidence = 4ms;
  static constexpr Nanos kLongestQueue = 20ms;

  Nanos closedAt_{};
  Nanos queued_{};
  Nanos balance_{};
  bool isHost_ = false;
};

}  // namespace tranche
