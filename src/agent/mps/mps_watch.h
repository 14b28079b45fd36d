#pragma once

#include "agent/node/node_state.h"
#include "agent/node/tenant_paths.h"
#include "kube/events.h"
#include "mps/folder.h"

namespace tranche::agent {

/// What a node needs of MPS. It is a copy, so that the state is not locked while files are written.
struct MpsDemand {
  struct Client {
    kube::PodRef pod;
    std::string container;
    std::string card;
    /// Set once its pod is deleted, and 0 if the pod has gone.
    std::optional<std::chrono::seconds> gracePeriod;
  };

  static MpsDemand of(const NodeState& state);

  /// The UUIDs of those that need a daemon.
  std::set<std::string> cards;
  /// By tenant.
  std::map<std::string, Client> clients;
};

/// The agent's side of MPS. The daemons run in a pod of their own, so that they outlive the agent,
/// and the two speak only through each card's mps::Folder.
class MpsWatch {
 public:
  MpsWatch(const Settings& settings, kube::Events& events)
      : node_(settings.node), paths_(settings.folders), events_(events) {}

  /// Asks for the daemons that the node needs, reports their faults, and has the clients of a pod
  /// terminated before the kubelet kills them.
  void tend(const MpsDemand& demand, Clock::time_point now);

  /// As the last `tend` found it.
  bool isServed(const std::string& uuid) const;

 private:
  struct Card {
    bool isServed = false;
    Clock::time_point servedAt;
    std::vector<mps::Fault> reported{};
  };

  void askFor(const std::set<std::string>& wanted, Clock::time_point now);
  void checkDaemon(const std::string& uuid, Card& card, Clock::time_point now) const;
  void reportFaults(const std::string& uuid, Card& card, const MpsDemand& demand) const;
  void endDeletedPods(const MpsDemand& demand, Clock::time_point now);
  mps::Folder folderOf(const std::string& uuid) const { return mps::Folder(paths_.mps() / uuid); }

  std::string node_;
  TenantPaths paths_;
  kube::Events& events_;
  bool hasAsked_ = false;
  /// By UUID.
  std::map<std::string, Card> cards_;
  /// By tenant. Empty once its clients have been handed over to be terminated.
  std::map<std::string, std::optional<Clock::time_point>> endsAt_;
};

}  // namespace tranche::agent
