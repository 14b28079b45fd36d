#pragma once

#include "base/vector.h"
#include "limiter/metering/batch.h"
#include "limiter/metering/cost_table.h"
#include "limiter/metering/event_clock.h"
#include "limiter/tenant/collective_sync.h"
#include "limiter/tenant/compute_budget.h"

namespace tranche {

/// The closed batches that have not been paid for. Guarded by its Gate.
class Meter {
 public:
  struct Load {
    int64_t batches = 0;
    int64_t launches = 0;
    Nanos expected{};
    /// The part of `expected` that is on the lane asked about.
    Nanos onLane{};
    /// What is still to run, on that lane and on the lane that has most.
    Nanos leftOnLane{};
    Nanos longestLeft{};
    Nanos oldestOpenedAt{};
    bool isRunning = false;
  };

  Meter(const ComputeBudget& budget, const CollectiveSync& collectives, CostTable& costs)
      : budget_(budget), collectives_(collectives), costs_(costs) {}

  void add(const Batch& batch);

  /// Pays for the batches that have finished, and for the time so far of any that run long.
  void collect();

  /// Pays for all the batches of a clock, by estimate if need be. Null means every clock.
  void writeOff(const EventClock* clock);

  Load load(uint64_t lane, Nanos now) const;
  bool isIdle() const { return inFlight_.empty(); }
  /// When a batch was last found finished, and when the work paid for so far ends.
  Nanos progressAt() const { return progressAt_; }
  Nanos busyUntil() const { return busyUntil_; }
  Nanos busySoFar() const { return busySoFar_; }

 private:
  /// Returns whether the batch is done with.
  bool account(Batch& batch, const EventClock::Reading& reading, Nanos now);
  void pay(Batch& batch, Usage usage) const;
  void settle(Batch& batch, Usage usage, Nanos now);

  const ComputeBudget& budget_;
  const CollectiveSync& collectives_;
  CostTable& costs_;
  Vector<Batch> inFlight_;
  Nanos progressAt_{};
  Nanos busyUntil_{};
  Nanos busySoFar_{};
};

}  // namespace tranche
