#pragma once

#include <string>

#include "base/guarded.h"
#include "kube/device_config.h"
#include "scheduler/books.h"
#include "scheduler/tally.h"

namespace tranche::scheduler {

struct MetricsOptions {
  /// Only the leader reports the books, so that sums over replicas are right.
  bool leads;
  /// Adds the names that HAMi had up to 2.8.
  bool withLegacyNames;
};

/// In Prometheus' text format.
std::string renderMetrics(Guarded<Books>& books, const Tally& tally,
                          const kube::DeviceConfig& config, const MetricsOptions& options);

}  // namespace tranche::scheduler
