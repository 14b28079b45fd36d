#pragma once

#include "agent/audit/audit.h"
#include "agent/parts.h"

namespace tranche::agent {

/// Puts resizes in force, and keeps each pod's annotations true to its grants. One thread may call.
class Reconciler {
 public:
  explicit Reconciler(const Parts& parts) : parts_(parts) {}

  /// Frees the room that shrunk containers have let go of.
  void takeNote(const AuditReport& report);

  void run();

 private:
  void resize(Tenant& tenant, const NodeState& state) const;
  void report(const NodeState& state);

  Parts parts_;
  /// The last patch of each pod, by UID, so that it is not sent again while it is on its way.
  struct Sent {
    kube::Json patch;
    Clock::time_point when;
  };
  std::map<std::string, Sent> sent_;
};

}  // namespace tranche::agent
