#pragma once

#include <chrono>

#include "kubectl/kubectl.h"

namespace tranche::kubectl {

struct ResizeOptions {
  std::string pod;
  /// May be left out if only one has a GPU.
  std::string container;
  std::optional<std::string> memory;
  std::optional<std::string> compute;
  std::chrono::seconds timeout{30};
};

/// Returns what to tell the user, once the new size is in force. Throws if it is refused.
std::string resize(const Kubectl& kubectl, const ResizeOptions& options);

}  // namespace tranche::kubectl
