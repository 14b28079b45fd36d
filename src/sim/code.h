#pragma once

#include "sim/call.h"

namespace tranche::sim {

/// Turns a CUkernel into its function in `context`, loading its library there if need be.
CUresult resolveFunction(Driver& driver, CUcontext context, CUfunction& function);

}  // namespace tranche::sim
