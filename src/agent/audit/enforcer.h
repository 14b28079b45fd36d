#pragma once

#include "agent/audit/audit.h"
#include "agent/device_plugin/checkpoint.h"
#include "agent/parts.h"

namespace tranche::agent {

/// The agent's rounds: the audit, and whatever follows from pods coming and going. Only `report`
/// may be called from another thread.
class Enforcer {
 public:
  Enforcer(const Parts& parts, const Gpus& gpus);

  /// Frees the room of pods that have gone. It is cheap, and others may be waiting for that room.
  void collect();
  void makeRound();

  AuditReport report() {
    return report_.with([](const AuditReport& last) { return last; });
  }

 private:
  void followCheckpoint();
  void act(const std::vector<Finding>& findings);
  void tendPods();
  void evict(const kube::PodRef& pod, const std::string& why);

  Parts parts_;
  const Gpus& gpus_;
  Audit audit_;
  Guarded<AuditReport> report_;
  Clock::time_point sweptAt_;
  /// When each pod was last asked to go.
  std::map<std::string, Clock::time_point> dismissed_;
};

/// Reads the kubelet's checkpoint into the state's `inherited`. Returns the allocations of pods
/// that are, or may be, still here.
Result<std::vector<Allocation>> noteInherited(NodeState& state, const Settings& settings);

}  // namespace tranche::agent
