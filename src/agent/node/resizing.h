// What follows from the sizes that the leader has allowed. No I/O.
#pragma once

#include <span>

#include "agent/node/node_state.h"

namespace tranche::agent {

/// The tenant at the size that its pod now has, or nothing if it is so already. The error says what
/// is in the way.
Result<std::optional<Tenant>> resized(const Tenant& tenant, const NodeState& state);

/// What must be merged into a pod's metadata for it to say what its tenants have. Null if nothing.
kube::Json reportOn(const LocalPod& local, std::span<const Owner* const> owners);

}  // namespace tranche::agent
