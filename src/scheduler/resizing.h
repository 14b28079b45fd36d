// Rules on requests to resize running containers. No I/O.
#pragma once

#include "cluster/cluster_state.h"
#include "kube/json.h"

namespace tranche::scheduler {

struct ResizeRuling {
  kube::PodRef pod;
  /// To be merged into the pod's metadata. It holds only for the version that was ruled on.
  kube::Json patch;
  bool isAllowed;
  /// For an event.
  std::string account;
};

/// Rules on each request once. Growth is booked at once. A shrink frees nothing: the agent lowers
/// the booking when the container's use is under its new cap.
std::vector<ResizeRuling> ruleOnResizes(cluster::ClusterState& cluster);

/// For an answer that was lost: the request is ruled on again.
void reopen(cluster::ClusterState& cluster, const ResizeRuling& ruling);

/// For an answer that the API server will not take: its room is given back.
void revoke(cluster::ClusterState& cluster, const ResizeRuling& ruling);

}  // namespace tranche::scheduler
