// The kubelet's record of who was given which devices. It is not a public API.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agent/node/edits.h"
#include "base/result.h"

namespace tranche::agent {

struct Allocation {
  std::string podUid;
  std::string container;
  std::string resource;
  SlotIds slots;
  Edits edits;

  /// Empty if another plugin made it.
  std::string tenantId() const;
};

/// Reads the form of Kubernetes 1.19 and before, and that of 1.20 and after.
Result<std::vector<Allocation>> parseCheckpoint(std::string_view text);
Result<std::vector<Allocation>> readCheckpoint(const std::filesystem::path& pluginFolder);

}  // namespace tranche::agent
