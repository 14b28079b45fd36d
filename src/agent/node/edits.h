#pragma once

#include <map>
#include <string>
#include <vector>

namespace tranche::agent {

using SlotIds = std::vector<std::string>;

/// What a device plugin has the kubelet add to a container.
struct Edits {
  struct Path {
    std::string inContainer;
    std::string onHost;
    bool isReadOnly = true;

    bool operator==(const Path&) const = default;
  };

  std::map<std::string, std::string> variables;
  std::vector<Path> mounts;
  std::vector<Path> devices;
  /// For the container runtime to look up, if it is not empty.
  std::string cdiName;

  bool operator==(const Edits&) const = default;
};

}  // namespace tranche::agent
