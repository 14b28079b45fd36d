#pragma once

#include "agent/node/node_state.h"
#include "kube/outbox.h"

namespace tranche::agent {

/// Keeps each pod's annotations true to the sizes in its grants. One thread may call.
class SizeReporter {
 public:
  explicit SizeReporter(kube::Outbox& outbox) : outbox_(outbox) {}

  void report(const NodeState& state);

 private:
  kube::Outbox& outbox_;
  /// The last patch of each pod, by UID, so that it is not sent again while it is on its way.
  struct Sent {
    kube::Json patch;
    Clock::time_point when;
  };
  std::map<std::string, Sent> sent_;
};

}  // namespace tranche::agent
