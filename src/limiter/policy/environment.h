// What LaunchPolicy needs from outside. The policy touches no driver, file or clock itself, so a
// test can run it on a virtual clock. gate/card_environment.h is the real environment.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include "base/clock.h"
#include "state/board_layout.h"
#include "state/ledger_layout.h"

namespace tranche {

/// The process's work on the card that has not been paid for.
struct InFlight {
  /// The batches that no more launches can join. All fields but the last two count only these.
  int64_t batches = 0;
  int64_t launches = 0;
  /// Time on the card, by the estimates: in all, and on the lane asked about.
  Nanos expected{};
  Nanos onLane{};
  /// The part of `onLane` that is still to run.
  Nanos leftOnLane{};
  /// Time on the clock, with the slices of other processes: for all of the work, and until it ends.
  Nanos duration{};
  Nanos longestLeft{};
  Nanos oldestClosedAt{};
  bool isRunning = false;
  /// Whether the lane asked about is running a kernel that may wait for the launches behind it.
  bool isLaneWaitingForHost = false;

  int64_t openBatches = 0;
  int64_t openLaunches = 0;

  bool isDrained() const { return batches == 0 && openBatches == 0; }
};

/// What the process's finished work has shown. The counts only grow.
struct WorkHistory {
  /// When a batch was last found finished, and when the work paid for so far ends.
  Nanos progressAt{};
  Nanos busyUntil{};
  /// How long the last finished batch took to end, once the host had launched all of it.
  Nanos lag{};
  /// Time on the card: in all, and the part that was timed with the card to ourselves.
  Nanos busy{};
  Nanos timedAlone{};
  /// Time between our events that was put down to other processes, and not charged.
  Nanos discounted{};
  /// Time for which the program waited while the card ran other processes.
  Nanos delayed{};
  /// Launches that were not timed one by one.
  int64_t batchedLaunches = 0;
  bool isHostBound = false;
  /// Whether the estimates disagree with how long the work takes.
  bool isInDoubt = false;
  /// Whether launches that look the same differ so much that no estimate would hold.
  bool isUnpredictable = false;
};

/// The other processes whose work the driver may interleave with ours.
struct Interleaved {
  int processes = 0;
  /// The percent of the card's time that they say they use.
  int load = 0;
  /// False if there are none, or if all have stopped because we exclude them.
  bool mayRun = false;
};

/// The tenant whose share the process draws on.
struct ShareOwner {
  /// Zero if its time is not enforced, so that it takes no turns.
  uint64_t id;
  unsigned share;
  int priority;
  LedgerCard& page;
  /// Set if the process is a client of MPS. All clients of one daemon take their turns together.
  uint64_t group = 0;
};

/// How things stand when the policy decides.
struct Moment {
  Nanos now;
  /// The tenant's credit.
  Nanos balance;
  InFlight work;
};

template <typename Env>
concept PolicyEnvironment = requires(Env& env, Nanos time, uint64_t lane) {
  { env.now() } -> std::same_as<Nanos>;
  { env.seed() } -> std::same_as<uint64_t>;

  // Pays for the work that has finished.
  env.collect();
  { env.inFlight(lane, time) } -> std::same_as<InFlight>;
  { env.history() } -> std::convertible_to<WorkHistory>;
  env.noteInterleaved(Interleaved{}, time);
  // Makes the next launch of each stream ask the policy.
  env.stopJoining();
  // Closes batches from any thread, and so with no event to mark their end.
  env.sealOpenedBefore(time);

  { env.shareOwner() } -> std::same_as<ShareOwner>;
  // These three are used as ComputeBudget, CollectiveSync and Board are.
  env.budget();
  env.collectives();
  env.board();
};

}  // namespace tranche
