#pragma once

#include "limiter/metering/meter.h"
#include "limiter/metering/open_batches.h"
#include "limiter/metering/sampler.h"
#include "limiter/policy/duty_cycle.h"
#include "limiter/policy/queue_limits.h"
#include "limiter/policy/turn.h"
#include "limiter/tenant/collective_sync.h"

namespace tranche {

/// This process's work on one card, and its right to add more. Guarded by its Gate.
class LaunchPolicy {
 public:
  /// What one launch has been through while it waits.
  struct Wait {
    uint64_t lane;
    Nanos cost;
    bool isNew = true;
    /// Which batch was the oldest in flight, and since when.
    Nanos oldestSeen{};
    Nanos movedAt{};
    std::optional<Nanos> pauseEnds{};
    unsigned pausedAtCeiling = 0;
    std::optional<Nanos> askedAt{};
    std::optional<Nanos> awaitedAt{};
  };

  struct Verdict {
    enum class Kind {
      Go,
      /// For our own work in flight.
      Poll,
      /// As Poll, once the open batches have been closed: no more may join them.
      Drain,
      /// With nothing on the card: for credit or a peer, and for the turn.
      Pause,
      Queue,
    };

    Kind kind;
    Turn::Denial retry{};
  };

  /// What is going on that is not on the books: a launch inside the driver, or unmetered ones.
  enum class Activity { None, InCall, Launching };

  LaunchPolicy(TenantCards tenants, std::string_view boardFolder, const CardId& card)
      : budget(tenants), collectives(tenants.back()), turn(tenants, boardFolder, card) {}

  Verdict decide(Wait& wait);

  /// Does what is due while no launch comes by, and returns how long that can now wait. Nothing if
  /// there is no work to watch.
  std::optional<Nanos> onTick(Activity unseen);

  /// Hands on a batch with no end event: only a stream's own thread knows when it is safe to
  /// record.
  void seal(Batch batch);
  void sealOpenedBefore(Nanos time);

  /// Whether nothing limits its time, and nobody else wants any.
  bool isUnconstrained() const { return budget.ceiling() == kWholeCard && !turn.hasNeighbour(); }

  ComputeBudget budget;
  CollectiveSync collectives;
  Turn turn;
  CostTable costs;
  OpenBatches openBatches;
  Meter meter{budget, collectives, costs};
  Sampler sampler{freshRandom()};

 private:
  struct Moment {
    Nanos now;
    Nanos balance;
    Meter::Load load;
  };

  bool isStalled(Wait& wait, const Moment& moment);
  std::optional<Verdict> holdForCredit(Wait& wait, const Moment& moment);
  std::optional<Verdict> holdForTurn(Wait& wait, const Moment& moment);
  bool hasRoom(const Wait& wait, const Moment& moment) const;
  bool isDrained(const Moment& moment) const;
  Verdict poll(Verdict::Kind kind, const Moment& moment, Nanos early = 0ns) const;
  Verdict go(Nanos now);

  DutyCycle dutyCycle_;
  Nanos launchedAt_{};
  int64_t launchesSeen_ = 0;
  Nanos tendedAt_{};
  /// Launches in a row that were let past work which is not moving.
  unsigned stalls_ = 0;
  Nanos stalledAt_{};
};

}  // namespace tranche
