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

/// The same for a stream, with no call to the driver. For the per-thread stream, and for the legacy
/// one in a process with several contexts, it gives a place that has no entries.
inline uint64_t presumedPlaceOf(CUstream stream) {
  CUcontext sole = LaunchCache::soleContext().load(std::memory_order_relaxed);
  return stream == CU_STREAM_LEGACY ? bitsOf(sole) : bitsOf(stream);
}

}  // namespace tranche
