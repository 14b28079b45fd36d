#pragma once

#include "limiter/policy/calibration.h"
#include "limiter/policy/fair_queue.h"
#include "limiter/policy/neighbours.h"
#include "limiter/policy/shortfall.h"

namespace tranche {

/// Decides whom a process keeps off the card. It does so only for a promise: its share, its
/// priority, or the timings that its ceiling depends on.
class Exclusion {
 public:
  using Excludes = Activity::Excludes;

  /// What the process has been doing since the last call of `advance`.
  struct Phase {
    bool isSideBySide = false;
    /// Whether it held the turn, or had a launch that waited for the card.
    bool wantsCard = false;
    /// Whether a launch waited for credit, or for the end of another tenant's exclusion.
    bool isHeldBack = false;
    bool isExcluding = false;
    /// Whether those that it excludes have also left the card.
    bool hasCardReserved = false;
    bool isCapped = false;
    /// In the units of FairQueue's weights. Zero while it has no neighbour.
    int64_t entitlement = 0;
  };

  Exclusion(const LedgerCard& page, Nanos now) : received_(receivedBy(page)), advancedAt_(now) {}

  void advance(const Phase& phase, const WorkHistory& history, Nanos inFlight, LedgerCard& page,
               Nanos now) {
    // After a longer gap the process was stopped, and is owed nothing for it.
    const Nanos length = std::min<Nanos>(now - std::exchange(advancedAt_, now), 100ms);
    const WorkHistory before = std::exchange(history_, history);
    const Nanos busy = history.busy - before.busy;
    const Nanos discounted = history.discounted - before.discounted;
    if (phase.hasCardReserved) {
      // The extra eighth leaves time in which all run together. Without it, host-bound tenants
      // whose shares add up to 100 could keep each other short for ever.
      page.reserved += (length + (phase.isSideBySide ? length / 8 : 0ns) - busy).count();
    }
    const Nanos waited = phase.wantsCard ? length : 0ns;
    shortfall_.advance(
        {.length = length,
         .promised = length * phase.entitlement / FairQueue::kWholeWeight,
         .received = receivedBy(page) - received_,
         .delayed = phase.isSideBySide ? waited + history.delayed - before.delayed : waited - busy,
         .inFlight = inFlight});
    received_ = receivedBy(page);
    isCapped_ = phase.isCapped;
    if (phase.entitlement == 0) {
      shortfall_ = {};
    }
    calibration_.advance({history.timedAlone - before.timedAlone,
                          history.isHostBound ? 0ns : discounted, phase.isExcluding ? length : 0ns},
                         history.isInDoubt ? Calibration::kWhenInDoubt
                         : phase.isCapped  ? Calibration::kWhenCapped
                                           : Calibration::kWhenUncapped);
    // The load is that of the time in which it may run, since it comes back at once after a hold.
    constexpr Nanos kLoadMemory = 40ms;
    const Nanos free = phase.isHeldBack ? 0ns : length;
    recentBusy_ = (recentBusy_ + busy) * kLoadMemory.count() / (kLoadMemory + free).count();
    load_ = static_cast<uint8_t>(std::min<int64_t>(kWholeCard * recentBusy_ / kLoadMemory, 100));
  }

  void notePausedByCeiling() { shortfall_.clear(); }

  /// Whether the process must have the card to itself to be charged rightly.
  bool needsTiming() const {
    return !history_.isHostBound &&
           (calibration_.isDue() || (isCapped_ && history_.isUnpredictable));
  }

  Excludes wanted(const Neighbours& neighbours) const {
    const bool isHostBound = history_.isHostBound;
    if (neighbours.mustAllTakeTurns || !(isHostBound || neighbours.hasHostBound)) {
      return Excludes::Nobody;
    }
    if (shortfall_.isShort() || needsTiming()) {
      return Excludes::Everybody;
    }
    return neighbours.hasLessUrgent && shortfall_.hasShareLeft() ? Excludes::LessUrgent
                                                                 : Excludes::Nobody;
  }

  bool isWellAhead() const { return shortfall_.isWellAhead(); }

  /// The percent of the card's time that the process has used lately.
  uint8_t load() const { return load_; }

 private:
  static Nanos receivedBy(const LedgerCard& page) { return Nanos(page.busy + page.reserved); }

  Shortfall shortfall_;
  Calibration calibration_;
  WorkHistory history_;
  Nanos received_;
  Nanos advancedAt_;
  Nanos recentBusy_{};
  uint8_t load_ = 0;
  bool isCapped_ = false;
};

}  // namespace tranche
