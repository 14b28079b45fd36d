#pragma once

#include <atomic>
#include <span>

#include "limiter/tenant/credit.h"
#include "state/grant.h"
#include "state/ledger.h"
#include "state/limits.h"

namespace tranche {

/// Each grant around this process, and HAMi's variables.
constexpr size_t kMaxSeats = kMaxGrants + 1;

/// This process's place on one card in one tenant. Nested runs have several, and all are charged.
/// The limits may change at any moment.
struct Seat {
  Ledger* ledger = nullptr;
  LedgerCard* page = nullptr;
  std::atomic<uint64_t> cap{kNoCap};
  std::atomic<unsigned> ceiling{0};
  std::atomic<unsigned> share{0};
  std::atomic<int> priority{kDefaultPriority};
  std::atomic<Control> control{Control::Enforce};
  /// No seat inside it may have a share of its own.
  bool isAgents = false;

  Limits limits() const { return {cap, ceiling, share, priority, control}; }

  void setLimits(const Limits& limits) {
    // Of the tenant's processes, the first to see a new ceiling converts the debt.
    if (ceiling.exchange(limits.ceiling) != limits.ceiling) {
      const auto before = static_cast<unsigned>(page->repricedFor.exchange(limits.ceiling));
      if (before != 0 && before != limits.ceiling) {
        Credit(page->debtPaidAt, before).reprice(monotonicNow(), limits.ceiling);
      }
    }
    cap = limits.memory;
    share = limits.share;
    priority = limits.priority;
    control = limits.control;
  }
};

/// Outermost first.
using Seats = std::span<const Seat>;

/// The tenant whose share the process draws on: the outermost that has one, so that nesting cannot
/// multiply it.
inline const Seat& partyOf(Seats seats) {
  const auto found = std::ranges::find_if(
      seats, [](const Seat& seat) { return seat.share != 0 || seat.isAgents; });
  return found == seats.end() ? seats.front() : *found;
}

/// What the seats come to together.
inline Limits tightestOf(Seats seats) {
  Limits tightest = partyOf(seats).limits();
  for (const Seat& seat : seats) {
    tightest.memory = std::min<uint64_t>(tightest.memory, seat.cap);
    tightest.ceiling = std::min<unsigned>(tightest.ceiling, seat.ceiling);
    tightest.control = std::max<Control>(tightest.control, seat.control);
  }
  return tightest;
}

}  // namespace tranche
