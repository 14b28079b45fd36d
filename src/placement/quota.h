#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "placement/fit.h"
#include "placement/selector.h"

namespace tranche::placement {

struct Quota {
  /// In MiB and cores, over all of a namespace's cards.
  std::optional<int64_t> memory;
  std::optional<int64_t> cores;
  /// Tested against the scopes that a pod is in, as if they were its labels.
  Selector scopes;
};

/// One namespace's quotas, and what its pods hold.
class QuotaAccount {
 public:
  std::map<std::string, Quota> quotas;

  void charge(const Labels& scopes, const Use& use) {
    if ((held_[scopes] += use) == Use{}) {
      held_.erase(scopes);
    }
  }
  void refund(const Labels& scopes, const Use& use) { charge(scopes, Use{} - use); }

  Use heldIn(const Selector& selector) const {
    Use total;
    for (const auto& [scopes, use] : held_) {
      total += selector.matches(scopes) ? use : Use{};
    }
    return total;
  }

  /// The least that any quota leaves for a pod in these scopes.
  Use allowance(const Labels& scopes) const {
    Use left = kNoQuota;
    for (const auto& [name, quota] : quotas) {
      if (quota.scopes.matches(scopes)) {
        const Use held = heldIn(quota.scopes);
        left.memory = std::min(left.memory, quota.memory ? *quota.memory - held.memory : kPlenty);
        left.cores = std::min(left.cores, quota.cores ? *quota.cores - held.cores : kPlenty);
      }
    }
    return left;
  }

  bool isUnused() const { return quotas.empty() && held_.empty(); }

 private:
  std::map<Labels, Use> held_;
};

}  // namespace tranche::placement
