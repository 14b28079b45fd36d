#pragma once

#include <mutex>

#include "agent/device_plugin/checkpoint.h"
#include "agent/parts.h"

namespace tranche::agent {

/// Answers the kubelet. Allocate is not told the pod, so it decides nothing: it hands out a random
/// id. PreStartContainer finds whose id that became, and makes the grant. Any thread may call.
class PluginHandler {
 public:
  explicit PluginHandler(const Parts& parts) : parts_(parts) {}

  /// Never fails, since the kubelet would fail the pod for good.
  Edits allocate(const SlotIds& slots);
  Result<> preStart(const SlotIds& slots);

  /// Keeps out a gpu-manager container that the webhook gave no slot, and that so would have no
  /// grant.
  Result<> preStartVcuda(const SlotIds& cores);

 private:
  /// Those of the pod that has these slots. Its containers may share them, so all are granted at
  /// once.
  std::vector<Allocation> allocationsOfHolder(const SlotIds& slots, const std::string& resource);
  std::vector<Allocation> askPodResources(const SlotIds& slots, const std::string& resource);
  LocalPod awaitPod(const std::string& uid);
  placement::Booking settle(const LocalPod& local);
  void grant(const std::vector<Allocation>& allocations);

  Parts parts_;
  /// One pod is ruled on at a time. It covers a write to the API server, so it is not the state's
  /// lock.
  std::mutex ruling_;
};

}  // namespace tranche::agent
