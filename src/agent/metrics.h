#pragma once

#include <string>

#include "agent/audit/audit.h"

namespace tranche::agent {

/// Both are in Prometheus' text format. This has HAMi's names and ours.
std::string renderMetrics(const NodeState& state, const AuditReport& report,
                          const Settings& settings);

/// gpu-manager's names.
std::string renderVcudaMetrics(const NodeState& state, const AuditReport& report,
                               const Settings& settings);

/// JSON, for kubectl tranche top.
std::string renderUsage(const NodeState& state, const AuditReport& report,
                        const Settings& settings);

}  // namespace tranche::agent
