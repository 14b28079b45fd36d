#pragma once

#include <atomic>
#include <optional>

#include "base/clock.h"
#include "limiter/call.h"

namespace tranche {

/// Also true where the driver cannot say, since the call in hand is then bound to fail.
inline bool isCapturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return cuda().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// The program's graph captures, and the only way for the limiter to add to one of its streams.
///
/// Another thread may start a capture just after we have found that a stream has none. So the
/// calls that start or join a capture never overlap with ours.
class Captures {
 public:
  static bool isAnyOpen() { return open.load(std::memory_order_relaxed) != 0; }
  /// Cheap enough for every launch: the driver is asked only while some capture is open.
  static bool include(CUstream stream) { return isAnyOpen() && isCapturing(stream); }

  static CUresult begin(DriverCall call) {
    ++open;
    const CUresult status = mayJoin(call);
    open -= status == CUDA_SUCCESS ? 0 : 1;
    return status;
  }

  /// Makes a call by which a stream may come to be captured.
  static CUresult mayJoin(DriverCall call) {
    if (!isAnyOpen()) {
      return call();
    }
    ++joining;
    awaitZero(adding);
    const CUresult status = call();
    --joining;
    return status;
  }

  static CUresult end(CUstream stream, DriverCall call) {
    const bool wasCapturing = include(stream);
    const CUresult status = call();
    open -= wasCapturing && !isCapturing(stream) ? 1 : 0;
    return status;
  }

  /// These two do nothing, and return false, if the stream is being captured.
  static bool record(CUevent event, CUstream stream) {
    return addTo<&CudaTable::cuEventRecord>(stream, event);
  }
  static bool freeInOrder(CUdeviceptr address, CUstream stream) {
    return addTo<&CudaTable::cuMemFreeAsync>(stream, address);
  }

  /// Makes calls that could spoil a capture, such as a wait for the current context, in such a way
  /// that none starts meanwhile. Empty if one is open.
  static std::optional<CUresult> whileNone(FunctionRef<CUresult(const CudaTable&)> calls) {
    ++adding;
    const std::optional<CUresult> status =
        open == 0 ? std::optional(calls(*boundLibrary<CudaTable>())) : std::nullopt;
    --adding;
    return status;
  }
  static std::optional<CUresult> awaitContext(CUcontext context) {
    const InContext inContext(context);
    return whileNone([](const CudaTable& driver) { return driver.cuCtxSynchronize(); });
  }

 private:
  template <auto Member>
  static bool addTo(CUstream stream, auto argument) {
    for (++adding; joining != 0; ++adding) {
      --adding;
      if (!awaitZero(joining)) {
        return false;
      }
    }
    const bool isAdded =
        !isCapturing(stream) && detail::RelaxedCall<Member>()(argument, stream) == CUDA_SUCCESS;
    --adding;
    return isAdded;
  }

  /// The other side takes microseconds, unless the driver's queue is full.
  static bool awaitZero(const std::atomic<int>& count) {
    for (const Nanos deadline = monotonicNow() + 1s; count != 0; sleepFor(10us)) {
      if (monotonicNow() > deadline) {
        return false;
      }
    }
    return true;
  }

  static inline constinit std::atomic<int> open{0};
  /// Threads inside a call of the program's that may start or join a capture, and inside one of
  /// ours.
  static inline constinit std::atomic<int> joining{0};
  static inline constinit std::atomic<int> adding{0};
};

}  // namespace tranche
