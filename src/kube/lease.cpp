#include "kube/lease.h"

namespace tranche::kube {

void LeaseTenure::observe(const Json& lease, Time asked) {
  const Json& spec = at(lease, "spec");
  const std::string& holder = textAt(spec, "holderIdentity");
  const auto hasChanged = [&](std::string_view key) { return at(spec, key) != at(lastSpec_, key); };
  if (hasChanged("holderIdentity") || hasChanged("leaseTransitions") || hasChanged("acquireTime")) {
    ++term_;
    heldUntil_ = {};
  }
  if (lastAsked_ && spec != lastSpec_ && holder.substr(0, holder.rfind('_')) == host_) {
    const std::chrono::milliseconds duration = std::chrono::seconds(
        std::clamp<int64_t>(numberOf(at(spec, "leaseDurationSeconds")).value_or(0), 0, 3600));
    // kube-scheduler itself gives up after two thirds.
    heldUntil_ = *lastAsked_ + duration * 2 / 3;
  }
  lastAsked_ = asked;
  lastSpec_ = spec;
}

}  // namespace tranche::kube
