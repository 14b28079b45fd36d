#pragma once

#include <string>

#include "cli/limit_flags.h"
#include "nvml/inventory.h"

namespace tranche::cli {

/// Changes the grant of a running job. Its processes read it again by themselves.
void setLimits(const std::string& name, const LimitFlags& flags, Hardware hardware);

}  // namespace tranche::cli
