// What a limiter adds to a call.
//
// A host's speed wanders by more than that, from one second to the next. So one process makes the
// call in short runs, in turn through the limiter and straight at the driver's own entry.
#pragma once

#include "loads/gpu.h"

namespace tranche::loads {

/// In nanoseconds.
struct CallCost {
  double bare;
  double limited;
};

CallCost costOfEmptyLaunch(const Gpu& gpu);
/// An allocation and its free, from a pool that has the memory at hand.
CallCost costOfPooledAllocation(const Gpu& gpu);

}  // namespace tranche::loads
