#pragma once

#include "base/vector.h"
#include "limiter/metering/batch.h"
#include "limiter/metering/bottleneck.h"
#include "limiter/metering/cost_table.h"
#include "limiter/metering/event_clock.h"
#include "limiter/metering/interference.h"
#include "limiter/policy/environment.h"
#include "limiter/tenant/collective_sync.h"
#include "limiter/tenant/compute_budget.h"

namespace tranche {

/// The closed batches that have not been paid for. Guarded by its Gate.
class Meter {
 public:
  Meter(const ComputeBudget& budget, const CollectiveSync& collectives, CostTable& costs)
      : budget_(budget), collectives_(collectives), costs_(costs) {}

  void add(const Batch& batch);

  /// Pays for the batches that have finished, and for the time so far of any that run long.
  /// `isLaunching` says whether the program has opened a batch since it closed the last of them.
  void collect(bool isLaunching);

  /// Pays for all the batches of a clock, by estimate if need be. Null means every clock.
  void writeOff(const EventClock* clock);

  void noteInterleaved(Interleaved others, Nanos now) {
    interference_.noteInterleaved(others, now);
  }

  /// Leaves out the open batches.
  InFlight inFlight(uint64_t lane, Nanos now) const;
  const WorkHistory& history() const { return history_; }

 private:
  /// Returns whether the batch is done with.
  bool account(Batch& batch, const EventClock::Reading& reading, Nanos now);
  void pay(Batch& batch, Usage usage, bool wasAlone);
  void settle(Batch& batch, const EventClock::Reading& reading, Nanos now);
  Nanos learn(const Batch& batch, const EventClock::Reading& reading, Nanos took);
  void countDelay(const Usage& usage);

  const ComputeBudget& budget_;
  const CollectiveSync& collectives_;
  CostTable& costs_;
  Vector<Batch> inFlight_;
  Interference interference_;
  Bottleneck bottleneck_;
  WorkHistory history_;
  Nanos lastClosedAt_{};
  /// From then on the program has launched nothing, and so is taken to wait for its work.
  Nanos waitsFrom_ = Nanos::max();
};

}  // namespace tranche
