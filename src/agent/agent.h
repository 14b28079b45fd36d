#pragma once

#include <list>
#include <thread>

#include "agent/audit/enforcer.h"
#include "agent/device_plugin/checkpoint_follower.h"
#include "agent/device_plugin/kubelet.h"
#include "agent/device_plugin/plugin_handler.h"
#include "agent/devices/health.h"
#include "agent/devices/publisher.h"
#include "agent/node/size_reporter.h"
#include "kube/watch.h"

namespace tranche::agent {

/// The whole agent, running from its construction to its destruction.
class Agent {
 public:
  /// Throws if it cannot work on this node.
  Agent(kube::Transport& api, Settings settings);

  /// Closes the node to new pods, and goes on until those on their way have been allocated. The
  /// kubelet fails a pod for good if it arrives while no plugin is registered.
  void drain();

 private:
  void watchPods();
  void watchNode();
  void serveMetrics();
  void attendKubelet(const std::stop_token& stop);
  void keepHouse(const std::stop_token& stop);
  void refreshCards(bool rediscovers);
  void refreshOffers();
  bool hasUnallocatedPods();

  Settings settings_;
  kube::Transport& api_;
  Gpus gpus_;
  Injection injection_;
  Health health_;
  /// As NVML last gave it, before `health_` has its say.
  Discovery discovered_;
  kube::Outbox outbox_;
  kube::Events events_;
  NodeAllocator allocator_;
  CheckpointFollower checkpoint_;
  PluginHandler handler_;
  Enforcer enforcer_;
  SizeReporter sizeReporter_;
  Publisher publisher_;
  std::atomic<bool> isDraining_ = false;
  std::atomic<bool> isHeard_ = false;
  std::atomic<bool> isOpen_ = false;
  /// What each plugin is to offer, until `attendKubelet` takes it.
  Guarded<std::vector<SlotIds>> offers_;
  std::list<kube::Watch> watches_;
  std::list<http::Server> servers_;
  std::jthread housekeeping_;
  std::jthread attending_;
};

}  // namespace tranche::agent
