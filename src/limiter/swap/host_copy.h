#pragma once

#include <cstdint>

#include "base/thread.h"

namespace tranche {

/// Memory that is backed already, and that a forked child does not get. Null if there is none.
/// Given `create`, it has several threads take the page faults.
void* mapHostCopy(uint64_t bytes, PthreadCreate create);

}  // namespace tranche
