#include "agent/node/reconciler.h"

#include <spdlog/spdlog.h>

#include "agent/node/resizing.h"
#include "kube/pod_calls.h"

namespace tranche::agent {
namespace {

constexpr std::chrono::seconds kResendAfter{30};

}  // namespace

void Reconciler::takeNote(const AuditReport& report) {
  parts_.state.with([&](NodeState& state) {
    for (auto& [id, tenant] : state.tenants) {
      if (tenant.owner && !tenant.owner->kept.empty() && hasShrunk(*tenant.owner, report.usage)) {
        tenant.owner->kept.clear();
        parts_.files.save(tenant);
      }
    }
  });
}

void Reconciler::run() {
  parts_.state.with([&](NodeState& state) {
    for (auto& [id, tenant] : state.tenants) {
      if (tenant.owner) {
        resize(tenant, state);
      }
    }
    report(state);
  });
}

void Reconciler::resize(Tenant& tenant, const NodeState& state) const {
  const auto complain = [&](std::string_view cause) {
    const std::string& container = tenant.owner->container;
    parts_.events.warn(tenant.owner->pod, "ResizeWaits",
                       fmt::format("container {}: {}", container, cause), container);
  };
  const Result<std::optional<Tenant>> next = resized(tenant, state);
  if (!next) {
    complain(next.error().message());
  } else if (*next) {
    try {
      // The record first: a restarted agent writes the grant from it.
      parts_.files.save(**next);
      parts_.files.writeGrantFiles(**next);
      tenant = **next;
    } catch (const std::exception& error) {
      complain(error.what());
    }
  }
}

void Reconciler::report(const NodeState& state) {
  const Clock::time_point now = Clock::now();
  std::erase_if(sent_, [&](const auto& entry) { return now > entry.second.when + kResendAfter; });
  std::map<const LocalPod*, std::vector<const Owner*>> owners;
  for (const auto& [id, tenant] : state.tenants) {
    const LocalPod* local = tenant.owner ? state.livePod(tenant.owner->pod.uid) : nullptr;
    if (local != nullptr && (!local->sizes.empty() || local->applied != local->sizes)) {
      owners[local].push_back(&*tenant.owner);
    }
  }
  for (const auto& [local, ofPod] : owners) {
    const kube::PodRef& pod = local->pod.ref;
    const kube::Json patch = reportOn(*local, ofPod);
    if (Sent& last = sent_[pod.uid]; patch != last.patch) {
      last = {patch, now};
      if (!patch.is_null()) {
        parts_.outbox.post(kube::Outbox::Rank::Urgent, kube::patchPod(pod, patch));
      }
    }
  }
}

}  // namespace tranche::agent
