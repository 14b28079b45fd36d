// What the Gate asks LaunchPolicy, and what it is told.
#pragma once

#include <optional>

#include "base/clock.h"
#include "state/board_layout.h"

namespace tranche {

/// A call in which the program may have waited for the card.
struct Wait {
  Nanos began{};
  Nanos ended{};
};

struct PendingLaunch {
  /// Stands for its stream.
  uint64_t lane = 0;
  Nanos cost{};
  Wait lastWait{};
  /// Whether it is a kernel that may wait for the host to launch more.
  bool mayWaitForHost = false;

  // The rest is what the policy remembers while the launch waits.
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
    /// Wait for our own work in flight.
    Poll,
    /// As Poll, after closing the open batches, so that no more launches join them.
    Drain,
    /// Wait with nothing on the card, for credit or for a peer on another card.
    Pause,
    /// Wait with nothing on the card, for another tenant. It rings `bell` when it is done.
    Queue,
  };

  Kind kind;
  Nanos retryAt{};
  Bell bell{};
};

struct BatchPlan {
  bool isTimedAlone = false;
  /// For such a launch, the work of ours that may still be ahead of it on the card.
  Nanos workAhead{};
  /// For any other, how many more launches may join it, and for how long they may all run.
  int64_t room = 0;
  Nanos length{};
};

/// What the program's threads are doing, which the batches do not show.
struct Threads {
  /// Whether one has been told to go, and its batch has not been recorded yet.
  bool isLaunching = false;
  /// Whether one is inside a call that waits for the card.
  bool isWaiting = false;
  /// Roughly how many launches they have made since the last tick.
  int64_t launches = 0;
  /// How long the waits took that have ended since then.
  Nanos waited{};
};

/// How long the thread that calls onTick sleeps.
struct Rest {
  /// What ends the sleep early.
  enum class Until { Nothing, Launch, Bell };

  Nanos length;
  Until until = Until::Nothing;
  Bell bell{};
};

/// What a launch or a wait needs to know of the policy without its lock.
struct Mode {
  /// Whether no limit depends on the process's timings, so that they can be less exact.
  bool isOnlyReported : 1 = false;
  /// See SamplingMode.
  bool isSamplingOnly : 1 = false;
  bool takesTurns : 1 = false;
  bool isSideBySide : 1 = false;
  /// See WaitFraction.
  bool areWaitsHarmless : 1 = false;
  /// See LaunchPolicy::sleepBeforeWait.
  bool isShortOfCpu : 1 = false;
};

}  // namespace tranche
