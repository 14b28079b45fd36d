#pragma once

#include "nvml/inventory.h"

namespace tranche::cli {

/// Tries the limits that this process is under, or on a host those of a run of its own. Returns
/// the exit status.
int doctor(Hardware hardware);

}  // namespace tranche::cli
