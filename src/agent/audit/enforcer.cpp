#include "agent/audit/enforcer.h"

#include <spdlog/spdlog.h>

#include "kube/pod_calls.h"

namespace tranche::agent {
namespace {

using namespace std::chrono_literals;
using Rank = kube::Outbox::Rank;

/// An allocation is in the checkpoint, and its pod in our watch, long before this.
constexpr auto kUnclaimedFor = 1min;
/// A disruption budget may refuse an eviction for a while.
constexpr auto kDismissalGap = 30s;

}  // namespace

Result<std::vector<Allocation>> noteInherited(NodeState& state, const Settings& settings) {
  Result<std::vector<Allocation>> allocations = readCheckpoint(settings.folders.plugins());
  if (!allocations) {
    return allocations;
  }
  std::erase_if(*allocations, [&](const Allocation& each) {
    return state.isListed && !state.livePod(each.podUid);
  });
  state.inherited.clear();
  for (const Allocation& allocation : *allocations) {
    if (allocation.resource == settings.device.countName && allocation.tenantId().empty()) {
      SlotIds& slots = state.inherited[allocation.podUid];
      slots.insert(slots.end(), allocation.slots.begin(), allocation.slots.end());
    }
  }
  return allocations;
}

Enforcer::Enforcer(const Parts& parts, const Gpus& gpus)
    : parts_(parts),
      gpus_(gpus),
      audit_("/proc", [this](const std::string& id) { return parts_.files.openLedger(id); }) {}

void Enforcer::collect() {
  const std::set<std::string> active =
      report_.with([](const AuditReport& last) { return last.active; });
  parts_.state.with([&](NodeState& state) {
    std::erase_if(state.waiting, [&](const auto& entry) { return !state.livePod(entry.first); });
    std::erase_if(state.tenants, [&](const auto& entry) {
      const auto& [id, tenant] = entry;
      if (!state.isListed || !tenant.owner || state.livePod(tenant.owner->pod.uid)) {
        return false;
      }
      // After a forced delete its processes may live on. In this order, none can slip in between.
      parts_.files.revoke(id);
      if (hasLiveRows(parts_.files.openLedger(id)) || active.contains(id)) {
        return false;
      }
      parts_.injection.remove(id);
      return true;
    });
  });
}

void Enforcer::makeRound() {
  followCheckpoint();
  // On a copy, since reading /proc can take a while, and the kubelet must not wait for it.
  const NodeState copy = parts_.state.with([](const NodeState& state) { return state; });
  AuditReport report = audit_.run(copy, gpus_.read(), Clock::now());
  if (copy.isListed) {
    act(report.findings);
    tendPods();
  }
  report_.with([&](AuditReport& last) { last = std::move(report); });
  parts_.files.mendBoards();
}

/// Drops what was allocated for pods that never started, and the payloads that nobody mounts.
void Enforcer::followCheckpoint() {
  parts_.state.with([&](NodeState& state) {
    // The checkpoint is large, and says nothing new while no pod comes or goes.
    if (!state.isListed ||
        (!std::exchange(state.havePodsChanged, false) && Clock::now() < sweptAt_ + kUnclaimedFor)) {
      return;
    }
    sweptAt_ = Clock::now();
    const Result<std::vector<Allocation>> allocations = noteInherited(state, parts_.settings);
    if (!allocations) {
      return;
    }
    std::set<std::string> claimed;
    std::vector<const Edits*> inUse;
    for (const Allocation& allocation : *allocations) {
      claimed.insert(allocation.tenantId());
      inUse.push_back(&allocation.edits);
    }
    std::erase_if(state.tenants, [&](const auto& entry) {
      const auto& [id, tenant] = entry;
      if (tenant.owner || claimed.contains(id) ||
          unixMillis() - tenant.allocatedAt < kUnclaimedFor / 1ms) {
        inUse.push_back(&tenant.edits);
        return false;
      }
      parts_.injection.remove(id);
      return true;
    });
    parts_.files.removeStrays(
        [&](const std::string& id) { return state.tenants.contains(id) || claimed.contains(id); });
    parts_.injection.removePayloadsExceptFor(inUse);
  });
}

void Enforcer::act(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    const std::string message = fmt::format("container {}: {}", finding.container, finding.message);
    parts_.events.warn(finding.pod, nameOf(finding.kind), message,
                       finding.container + finding.uuid);
    if (finding.isViolation() && parts_.settings.evictsViolators && !parts_.settings.onlyObserves) {
      evict(finding.pod, message);
    }
  }
}

void Enforcer::tendPods() {
  const Clock::time_point now = Clock::now();
  std::erase_if(dismissed_, [&](const auto& entry) { return now > entry.second + kDismissalGap; });
  parts_.state.with([&](const NodeState& state) {
    for (const auto& [uid, local] : state.pods) {
      const kube::PodRef& pod = local.pod.ref;
      const auto waiting = state.waiting.find(uid);
      if (!local.concernsUs() || local.pod.gracePeriod) {
        continue;
      }
      if (local.wasTurnedAway && local.hasController && dismissed_.try_emplace(uid, now).second) {
        spdlog::info("deleting {}, which the kubelet failed while no agent was registered",
                     pod.fullName());
        parts_.outbox.post(Rank::Chore, kube::deletePod(pod));
      } else if (local.pod.hasEnded) {
        continue;
      } else if (state.inherited.contains(uid)) {
        parts_.events.noteOnce(pod, "Inherited",
                               "Another plugin set this pod up; tranche does not limit it");
      } else if (waiting != state.waiting.end() && local.isReplaceable &&
                 now > waiting->second + parts_.settings.patience) {
        evict(pod, "it found no room on this node");
      } else if (!local.pod.flaw.empty()) {
        parts_.events.warn(pod, "InvalidGpuRequest", local.pod.flaw);
      }
    }
  });
}

void Enforcer::evict(const kube::PodRef& pod, const std::string& why) {
  if (dismissed_.try_emplace(pod.uid, Clock::now()).second) {
    spdlog::info("evicting {}: {}", pod.fullName(), why);
    parts_.events.warn(pod, "Evicting", why);
    // The older version is served by every release of Kubernetes.
    parts_.outbox.post(Rank::Chore, kube::evictPod(pod, kube::kEvictionVersions.back()));
  }
}

}  // namespace tranche::agent
