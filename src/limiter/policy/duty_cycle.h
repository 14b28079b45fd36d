#pragma once

#include <algorithm>

#include "base/clock.h"

namespace tranche {

/// Tells a job that would fill the card but for short gaps from one that works in bursts.
///
/// The first keeps its turn through a gap. If each gap let another tenant in, the two would go step
/// for step whatever their shares.
class DutyCycle {
 public:
  /// How long a holder keeps the card after its work has run out: any holder, and a steady one.
  static constexpr Nanos kGrace = 150us;
  static constexpr Nanos kSteadyGrace = 5ms;
  /// The same for a host-bound holder, whose work runs out after every launch.
  static constexpr Nanos kHostBoundGrace = 1ms;

  /// `busySoFar` is all the time that the process has had on the card.
  void noteGap(Nanos gap, Nanos busySoFar) {
    // Steady is three quarters busy, over the last few tens of milliseconds.
    lead_ = std::clamp<Nanos>(lead_ + busySoFar - busyBefore_ - 3 * gap, -10ms, 40ms);
    busyBefore_ = busySoFar;
  }

  bool isSteady() const { return lead_ > 0ns; }

 private:
  Nanos lead_{};
  Nanos busyBefore_{};
};

}  // namespace tranche
