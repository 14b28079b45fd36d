#pragma once

#include "nvml/inventory.h"

namespace tranche::cli {

/// Draws the cards and their tenants until the user quits.
void top(Hardware hardware);

}  // namespace tranche::cli
