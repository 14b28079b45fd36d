#pragma once

#include "agent/device_plugin/checkpoint.h"
#include "agent/inject/injection.h"

namespace tranche::agent {

/// Keeps the agent in step with the kubelet's checkpoint. One thread may call.
class CheckpointFollower {
 public:
  CheckpointFollower(const Settings& settings, NodeAllocator& allocator, const Injection& injection)
      : settings_(settings), allocator_(allocator), injection_(injection) {}

  /// Notes the pods that another plugin set up. Returns the allocations of the pods that are, or
  /// may be, still here.
  Result<std::vector<Allocation>> noteInherited();
  /// Drops what was allocated for pods that never started, and the payloads that nobody mounts.
  void sweep();

 private:
  const Settings& settings_;
  NodeAllocator& allocator_;
  const Injection& injection_;
  Clock::time_point sweptAt_;
};

}  // namespace tranche::agent
