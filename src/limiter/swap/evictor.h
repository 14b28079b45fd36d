#pragma once

#include "base/thread.h"
#include "limiter/swap/swap_state.h"

namespace tranche {

/// The thread that keeps a process's entry on one card's swap board, and that moves its memory to
/// the host when the plan or a suspension says so.
class Evictor {
 public:
  Evictor(SwapState& swap, CardRoom& room);

  /// False if its thread cannot be started.
  bool start(PthreadCreate create);
  void run();
  /// Call now and then from another thread. It keeps the entry fresh while this one is in a long
  /// call, so that the process is not taken to be stopped.
  void standIn(bool hasRunCollectives);
  /// At the process's exit, before the driver goes.
  void stop();

 private:
  using Obstacle = Residency::Obstacle;
  enum class Errand { Rest, Cover, CoverAhead, Drain, MoveOut, Uncover };

  /// Returns how long to rest.
  Nanos step();
  Errand decide();
  void setLeaving(bool isLeaving);
  Errand chooseChore(Nanos now);
  void cover(bool isAsked);
  void drain();
  void moveOut();
  void giveUp(Obstacle obstacle, Nanos length, std::string_view why);

  SwapState& swap_;
  CardRoom& room_;
  PthreadCreate create_ = nullptr;
  Bell bell_;
  Pieces::Totals totals_;
  bool leftAsIdle_ = false;
  Nanos drainPatience_;
  Nanos obstacleUntil_{};
  Obstacle reported_ = Obstacle::None;
  Nanos nextDrainAt_{};
  Nanos nextChoreAt_{};
  std::atomic<bool> isWorking_{false};
};

}  // namespace tranche
