#pragma once

#include "limiter/tenant/credit.h"
#include "limiter/tenant/tenant_card.h"
#include "limiter/tenant/timeline.h"

namespace tranche {

/// The credit and the counts of all the tenants that this process is in, as one.
class ComputeBudget {
 public:
  explicit ComputeBudget(TenantCards tenants) : tenants_(tenants) {}

  unsigned ceiling() const { return tightestOf(tenants_).ceiling; }

  /// With no ceiling, more than any queue can spend.
  Nanos balance(Nanos now) const {
    Nanos least = 1h;
    forEachCredit([&](Credit credit) { least = std::min(least, credit.balance(now)); });
    return least;
  }

  Nanos debtPaidAt() const {
    Nanos latest{};
    forEachCredit([&](Credit credit) { latest = std::max(latest, credit.debtPaidAt()); });
    return latest;
  }

  void pay(const Usage& usage) const {
    for (const TenantCard& tenant : tenants_) {
      charge(tenant, usage.begin, Timeline(tenant.page->timeline).add(usage));
    }
  }

  /// For work whose place in time is not known, and so cannot be shown to overlap other work.
  void payInFull(Nanos busy) const {
    for (const TenantCard& tenant : tenants_) {
      charge(tenant, monotonicNow(), busy);
    }
  }

  /// Threads and processes that wait together count once.
  void countWait(Nanos from, Nanos to) const {
    for (const TenantCard& tenant : tenants_) {
      const Nanos counted(raiseTo<int64_t>(tenant.page->waitedUntil, to.count()));
      tenant.page->waited += std::max(to - std::max(from, counted), 0ns).count();
    }
  }

 private:
  static void charge(const TenantCard& tenant, Nanos beganAt, Nanos busy) {
    LedgerCard& page = *tenant.page;
    page.busy += busy.count();
    if (page.firstWorkAt == 0) {
      page.firstWorkAt = beganAt.count();
    }
    raiseTo<int64_t>(page.lastWorkAt, (beganAt + busy).count());
    if (const unsigned ceiling = tenant.ceiling; ceiling < kWholeCard) {
      Credit(page.debtPaidAt, ceiling).spend(beganAt, busy);
    }
  }

  template <typename Visitor>
  void forEachCredit(Visitor visit) const {
    for (const TenantCard& tenant : tenants_) {
      if (const unsigned ceiling = tenant.ceiling; ceiling < kWholeCard) {
        visit(Credit(tenant.page->debtPaidAt, ceiling));
      }
    }
  }

  TenantCards tenants_;
};

}  // namespace tranche
