#pragma once

#include <string>

#include "base/result.h"
#include "placement/policy.h"

namespace tranche::kube {

/// The `nvidia` section of HAMi's device-config.yaml, as far as it bears on reading a pod.
struct DeviceConfig {
  std::string countName = "nvidia.com/gpu";
  std::string memoryName = "nvidia.com/gpumem";
  std::string percentName = "nvidia.com/gpumem-percentage";
  std::string coresName = "nvidia.com/gpucores";
  std::string priorityName = "nvidia.com/priority";
  int defaultMemory = 0;
  int defaultCores = 0;
  int defaultCount = 1;
  int memoryFactor = 1;
  bool overwriteEnv = false;
  std::string runtimeClassName;

  /// For pods that name none. HAMi has it as flags, not in the file.
  placement::Policy policy;
};

Result<DeviceConfig> readDeviceConfig(const std::string& path);

}  // namespace tranche::kube
