// What a call costs the host, in nanoseconds.
#pragma once

#include "loads/gpu.h"

namespace tranche::loads {

double costOfEmptyLaunch(const Gpu& gpu);
/// An allocation and its free, from a pool that has the memory at hand.
double costOfPooledAllocation(const Gpu& gpu);

}  // namespace tranche::loads
