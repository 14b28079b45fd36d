// Making room for an important pod.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/cluster_state.h"
#include "placement/placer.h"

namespace tranche::scheduler {

struct Room {
  cluster::NodeRecord* node;
  placement::Booking booking;
  /// Pods to evict, pods that are leaving already, and reservations of lesser pods.
  std::vector<cluster::PodRecord*> displaced;
};

struct RoomSearch {
  std::optional<Room> room;
  bool hasLesserPods = false;
};

/// The least harmful room on any of `nodes`. Room that pods are already leaving harms nobody, so
/// asking again while they go evicts no more.
RoomSearch findRoom(cluster::ClusterState& cluster, const kube::Pod& pod, placement::Placer& placer,
                    cluster::NodeNames nodes, cluster::Time now);

/// Whether the pod would fit if every less important one left the node.
bool couldMakeRoom(const cluster::NodeRecord& node, const kube::Pod& pod,
                   placement::Placer& placer);

}  // namespace tranche::scheduler
