#pragma once

#include "base/vector.h"
#include "limiter/turns/batch.h"
#include "limiter/turns/cost_table.h"
#include "limiter/turns/event_clock.h"
#include "limiter/turns/purse.h"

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
  };

  Meter(const Purse& purse, CostTable& costs) : purse_(purse), costs_(costs) {}

  void add(const Batch& batch);

  /// Pays for the batches that have finished, and for the time so far of any that run long.
  void collect();

  /// Pays for all the batches of a clock, by estimate if need be. Null means every clock.
  void writeOff(const EventClock* clock);

  Load load(uint64_t lane) const;
  bool isIdle() const { return inFlight_.empty(); }
  /// Rises with each batch that is paid for.
  uint64_t batchesPaid() const { return batchesPaid_; }

 private:
  /// Returns whether the batch is done with.
  bool account(Batch& batch, const EventClock::Reading& reading, Nanos now);
  void pay(Batch& batch, Usage usage) const;

  const Purse& purse_;
  CostTable& costs_;
  Vector<Batch> inFlight_;
  uint64_t batchesPaid_ = 0;
};

}  // namespace tranche
