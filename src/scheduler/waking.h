#pragma once

#include <vector>

#include "cluster/cluster_state.h"

namespace tranche::scheduler {

/// Refused pods that may fit by now: a few at a time, the most important first, and each once.
/// kube-scheduler sees no cause to try them again if the change was in our ClusterState alone, or
/// reached it before us.
std::vector<kube::PodRef> podsToWake(cluster::ClusterState& cluster);

}  // namespace tranche::scheduler
