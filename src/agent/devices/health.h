#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "util/lists.h"

namespace tranche::agent {

/// Which cards have had a fault lately.
class Health {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// The lists are those of DP_DISABLE_HEALTHCHECKS and DP_ENABLE_HEALTHCHECKS: Xids, or `all`.
  Health(std::chrono::seconds recoveryTime, std::string_view disabled, std::string_view enabled)
      : recoveryTime_(recoveryTime), disabled_(splitList(disabled)), enabled_(splitList(enabled)) {}

  /// Returns whether it counts as a fault of the card.
  bool note(const std::string& uuid, uint64_t xid, Time now) {
    // These are faults of a program.
    static const std::set<uint64_t> kHarmless{13, 31, 43, 45, 68, 109};
    const std::string number = std::to_string(xid);
    const bool isIgnored = kHarmless.contains(xid) || contains(disabled_, "all") ||
                           contains(disabled_, "xids") || contains(disabled_, number);
    if (isIgnored && !contains(enabled_, "all") && !contains(enabled_, number)) {
      return false;
    }
    lastFaults_[uuid] = now;
    return true;
  }

  bool isHealthy(const std::string& uuid, Time now) const {
    const auto last = lastFaults_.find(uuid);
    return last == lastFaults_.end() || now >= last->second + recoveryTime_;
  }

 private:
  std::chrono::seconds recoveryTime_;
  std::vector<std::string> disabled_;
  std::vector<std::string> enabled_;
  std::map<std::string, Time> lastFaults_;
};

}  // namespace tranche::agent
