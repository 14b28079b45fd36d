#pragma once

#include "base/clock.h"
#include "limiter/tenant/tenant_card.h"

namespace tranche {

/// Keeps a tenant's cards in step while it runs collectives, whose kernels spin until their peers
/// on the other cards have started.
///
/// Its cards stop and start together, and they stop after the same collective. Turns are taken in
/// an order of cards that is the same for every tenant, so two cannot each hold the other's card.
/// All of this goes through the tenant's own ledger.
class CollectiveSync {
 public:
  explicit CollectiveSync(const TenantCard& tenant) : ledger_(*tenant.ledger), own_(*tenant.page) {}

  /// Call before the launch. Returns its number.
  uint64_t countCollective(Nanos now) const {
    own_.collectiveAt = now.count();
    return ++own_.collectives;
  }

  /// Its peers have then launched as many, whatever their counts say.
  void noteFinished(uint64_t number, Nanos now) const {
    anyPeer(now, [&](LedgerCard& peer, bool) {
      raiseTo(peer.collectives, number);
      return false;
    });
  }

  /// Whether a kernel on another card is waiting for a launch of ours.
  bool isAwaited(Nanos now) const {
    return anyPeer(
        now, [&](const LedgerCard& peer, bool) { return peer.collectives > own_.collectives; });
  }

  /// Whether what we launched would only spin, since a peer is held back.
  bool isPeerHeld(Nanos now) const {
    return anyPeer(now, [&](const LedgerCard& peer, bool comesFirst) {
      return Nanos(peer.pausedUntil) > now || (comesFirst && Nanos(peer.queuedUntil) > now);
    });
  }

  /// These tell the tenant's other cards whether this one is held back, for credit or for a turn.
  void noteRunning(Nanos now) const { markHeld(nullptr, now); }
  void notePaused(Nanos now) const { markHeld(&own_.pausedUntil, now); }
  void noteQueued(Nanos now) const { markHeld(&own_.queuedUntil, now); }

  bool isActive(Nanos now) const { return isInCollectives(own_, now); }

 private:
  /// The mark expires after 50 ms, in case this process dies or is stopped.
  void markHeld(const SharedTime* mark, Nanos now) const {
    if (isInCollectives(own_, now)) {
      for (SharedTime* until : {&own_.pausedUntil, &own_.queuedUntil}) {
        *until = until == mark ? (now + 50ms).count() : 0;
      }
    }
  }

  static bool isInCollectives(const LedgerCard& card, Nanos now) {
    return now - Nanos(card.collectiveAt.load(std::memory_order_relaxed)) < 1s;
  }

  bool anyPeer(Nanos now, FunctionRef<bool(LedgerCard& peer, bool comesFirst)> test) const {
    return isInCollectives(own_, now) &&
           ledger_.anyOtherCard(own_, [&](LedgerCard& peer, bool comesFirst) {
             return isInCollectives(peer, now) && test(peer, comesFirst);
           });
  }

  const Ledger& ledger_;
  LedgerCard& own_;
};

}  // namespace tranche
