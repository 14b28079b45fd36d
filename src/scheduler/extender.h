#pragma once

#include <functional>

#include "http/server.h"
#include "kube/device_config.h"
#include "kube/events.h"
#include "scheduler/leadership.h"
#include "scheduler/planner.h"
#include "scheduler/request_metrics.h"
#include "util/guarded.h"

namespace tranche::scheduler {

/// kube-scheduler's extender protocol, with nodeCacheCapable. Each verb takes the request's body.
class Extender {
 public:
  struct Parts {
    kube::Transport& api;
    Guarded<cluster::ClusterState>& cluster;
    const kube::DeviceConfig& config;
    const Leadership& leadership;
    kube::Outbox& outbox;
    kube::Events& events;
    RequestMetrics& requests;
  };

  explicit Extender(const Parts& parts) : parts_(parts) {}

  http::Response filter(const std::string& body);
  http::Response prioritize(const std::string& body);
  http::Response preempt(const std::string& body);
  http::Response bind(const std::string& body);

 private:
  std::function<bool()> leadsIn(Leadership::Term term) const;
  void makeRoom(const kube::PodRef& pod, Filtered& filtered, Leadership::Term term);
  void report(const kube::PodRef& pod, const Filtered& filtered, size_t offered);

  Parts parts_;
  /// kube-scheduler filters one pod at a time, and asks for its scores next.
  struct LastFilter {
    std::string uid;
    std::vector<NodeScore> scores;
  };
  Guarded<LastFilter> last_;
};

}  // namespace tranche::scheduler
