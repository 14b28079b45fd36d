#pragma once

#include "limiter/seat.h"
#include "limiter/turns/credit.h"
#include "limiter/turns/timeline.h"

namespace tranche {

/// The credit of all the tenants that this process is in, as one.
class Purse {
 public:
  explicit Purse(Seats seats) : seats_(seats), ceiling_(tightestOf(seats).ceiling) {}

  unsigned ceiling() const { return ceiling_; }

  Nanos balance(Nanos now) const {
    Nanos least = Nanos::max();
    forEachCredit(
        [&](const Seat&, Credit credit) { least = std::min(least, credit.balance(now)); });
    return least;
  }

  Nanos debtPaidAt() const {
    Nanos latest{};
    forEachCredit(
        [&](const Seat&, Credit credit) { latest = std::max(latest, credit.debtPaidAt()); });
    return latest;
  }

  void pay(const Usage& usage) const {
    forEachCredit([&](const Seat& seat, Credit credit) {
      credit.spend(usage.begin, Timeline(seat.page->timeline).add(usage));
    });
  }

  /// For work whose place in time is not known, and so cannot be shown to overlap other work.
  void payInFull(Nanos busy) const {
    forEachCredit([&](const Seat&, Credit credit) { credit.spend(monotonicNow(), busy); });
  }

 private:
  template <typename Visitor>
  void forEachCredit(Visitor visit) const {
    for (const Seat& seat : seats_) {
      if (seat.limits.ceiling < kWholeCard) {
        visit(seat, Credit(seat.page->debtPaidAt, seat.limits.ceiling));
      }
    }
  }

  Seats seats_;
  unsigned ceiling_;
};

}  // namespace tranche
