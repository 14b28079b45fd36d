// What the scheduler writes to the API server.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "kube/transport.h"
#include "scheduler/planner.h"

namespace tranche::scheduler {

struct BindOutcome {
  /// Only Refused lets the booking go. Unknown is left for the next leader's list to settle.
  enum class Fate { Bound, Refused, Unknown };

  Fate fate;
  std::string problem{};
};

/// Binds the pod, with its booking in the same write. If the reply is lost it finds out what
/// happened, for as long as `leads`.
BindOutcome sendBinding(kube::Transport& api, const Settled& settled,
                        const std::function<bool()>& leads, kube::Millis landingTime);

/// Makes a harmless change to the pod, so that kube-scheduler tries to place it again.
kube::Call touchPod(const kube::PodRef& pod);

struct Evicted {
  /// The first so many have gone, or are going.
  size_t count = 0;
  /// The UID of the one that could not be evicted, and why.
  std::string culprit;
  std::string problem;
};

/// Through the Eviction API, which enforces disruption budgets. All are tried dry first, so that
/// none goes in vain.
Evicted evict(kube::Transport& api, std::span<const kube::PodRef> victims,
              const std::function<bool()>& leads);

}  // namespace tranche::scheduler
