#pragma once

#include "base/hash.h"
#include "base/thread.h"
#include "limiter/call.h"
#include "limiter/metering/launch_cache.h"

namespace tranche {

/// Stands for the queue that `stream` means on this thread, while `context` is current.
inline uint64_t placeOf(CUstream stream, CUcontext context) {
  if (!isDefaultStream(stream)) {
    return bitsOf(stream);
  }
  return bitsOf(context) + (stream == CU_STREAM_PER_THREAD ? bitsOf(thisThread()) << 16U : 0);
}

inline uint64_t placeOf(CUstream stream) {
  return placeOf(stream, isDefaultStream(stream) ? currentContext() : nullptr);
}

/// The context in which to look a call up in LaunchCache. A thread that has none current only has
/// a call counted that the driver will refuse.
inline CUcontext presumedContext() {
  CUcontext sole = LaunchCache::soleContext().load(std::memory_order_relaxed);
  return sole != nullptr ? sole : currentContext();
}

}  // namespace tranche
