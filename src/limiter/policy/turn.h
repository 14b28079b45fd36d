#pragma once

#include "limiter/policy/fair_queue.h"
#include "limiter/tenant/tenant_card.h"
#include "state/board.h"

namespace tranche {

/// This process's place on a card's board: it asks for the card, keeps it and hands it on. Guarded
/// by its Gate, except for `wait`.
///
/// The board is advisory. Two that take the card at once are time-sliced by the driver.
class Turn {
 public:
  /// A change of hands costs an H200 about 0.3 ms, which is 2% of this.
  static constexpr Nanos kLength = 16ms;

  /// Why a request was not met, and when to make it again.
  struct Denial {
    Nanos retryAt{};
    size_t index = 0;
    uint32_t bell = 0;
  };

  Turn(TenantCards tenants, std::string_view folder, const CardId& card)
      : tenants_(tenants), board_(folder, card) {}

  Board::Membership join() { return board_.join(); }
  const Path& boardPath() const { return board_.path(); }
  void leave(Nanos now);
  void report(const Report& report, Nanos now);

  bool isHeld() const { return own_.bid.state == Bid::State::Holding; }
  bool isUrgent() const { return own_.bid.priority < kDefaultPriority; }
  bool hasNeighbour() const { return ranking_.hasNeighbour; }
  /// Whether to have no more than one launch on the card.
  bool mustKeepQueueShort() const { return ranking_.mustKeepQueueShort; }

  /// When any of the tenant's processes last took the card.
  Nanos lastHeldByTenant() const { return Nanos(shareOwner(tenants_).page->heldAt); }

  /// Empty if the turn is now ours.
  std::optional<Denial> request(Nanos now, Nanos cost);
  void wait(const Denial& denial) const;
  /// Takes the card whoever has it.
  void seize(Nanos now);

  /// Whether the holder may add work that would start at `busyUntil` and take `cost`. Makes no
  /// system call inside a turn, unless it must be brief.
  bool mayContinue(Nanos now, Nanos busyUntil, Nanos cost);
  /// Whether an idle holder may keep the card: others are about, and none that waits has a better
  /// claim.
  bool mayLinger(Nanos now);
  /// Keeps the holder's claim alive, and looks for newcomers.
  void renew(Nanos now, Nanos busyUntil);

  enum class Reason { Yielded, Paused, WentIdle };
  /// Also withdraws a request.
  void release(Nanos now, Reason reason);
  /// Counts time in which our work ran on after the turn was given up.
  void chargeOverrun(Nanos time) const;

 private:
  void setState(Bid::State state, Nanos now);
  void hold(Nanos now, Nanos cost);
  void publish(const Board::Visit& visit, Nanos now);
  /// `busyUntil` is when the work that has been submitted ends.
  void look(const Board::Visit& visit, Nanos now, Nanos busyUntil = {});
  void ringNext(const Board::Visit& visit) const;

  TenantCards tenants_;
  Board board_;
  BoardEntry own_;
  Board::Entries entries_;
  FairQueue fairQueue_;
  FairQueue::Ranking ranking_;

  Nanos endsAt_{};
  Nanos chargedUntil_{};
  Nanos lookedAt_{};
};

}  // namespace tranche
