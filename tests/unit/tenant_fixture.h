#pragma once

#include <memory>

#include "limiter/memory/account.h"
#include "support/scratch.h"

namespace tranche::test {

/// Stands for one process of a tenant: a row of its own in the ledger at `path`.
struct Member {
  Member(const std::string& path, const Limits& limits) {
    if (const Result<> joined = ledger.join(path, 0600); !joined) {
      throw std::runtime_error(std::string(joined.error().message()));
    }
    tenant.ledger = &ledger;
    tenant.page = *ledger.card(CardId{});
    tenant.setLimits(limits);
  }

  Ledger ledger;
  TenantCard tenant;
  Account account{TenantCards(&tenant, 1)};
};

}  // namespace tranche::test
