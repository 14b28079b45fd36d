#pragma once

#include "agent/inject/injection.h"
#include "agent/node/node_state.h"
#include "kube/events.h"
#include "util/guarded.h"

namespace tranche::agent {

/// What the parts of the agent share.
struct Parts {
  const Settings& settings;
  Guarded<NodeState>& state;
  const TenantFiles& files;
  const Injection& injection;
  kube::Transport& api;
  kube::Outbox& outbox;
  kube::Events& events;
};

}  // namespace tranche::agent
