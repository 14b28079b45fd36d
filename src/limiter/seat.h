#pragma once

#include <span>

#include "state/grant.h"
#include "state/ledger.h"
#include "state/limits.h"

namespace tranche {

/// Each grant around this process, and HAMi's variables.
constexpr size_t kMaxSeats = kMaxGrants + 1;

/// This process's place on one card in one tenant. Nested runs have several, and all are charged.
struct Seat {
  Ledger* ledger = nullptr;
  LedgerCard* page = nullptr;
  Limits limits;
};

using Seats = std::span<const Seat>;

inline Limits tightestOf(Seats seats) {
  Limits tightest;
  for (const Seat& seat : seats) {
    tightest = tightest.tightenedBy(seat.limits);
  }
  return tightest;
}

}  // namespace tranche
