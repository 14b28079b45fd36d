#pragma once

#include <string>

#include "util/files.h"

namespace tranche::agent {

/// What /proc says of a process that the driver lists.
struct ProcessInfo {
  /// False if the PID names no process, or another: some drivers give PIDs of other namespaces.
  bool usesCuda = false;
  /// From its cgroup. Both are empty outside Kubernetes.
  std::string podUid;
  std::string containerId;
  /// From its mounts. Empty in a container that has no grant.
  std::string tenantId;
  /// It has its tenant's ledger mapped, so the library is at work in it.
  bool isLimited = false;
};

ProcessInfo locate(const fs::path& proc, unsigned pid);

}  // namespace tranche::agent
