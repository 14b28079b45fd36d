#pragma once

#include "base/function_ref.h"
#include "limiter/loader/driver.h"

namespace tranche {

/// The driver call that the program asked for, with its arguments.
using DriverCall = FunctionRef<CUresult()>;

/// Inside this scope our own driver calls cannot spoil a capture on another stream.
class RelaxedCapture {
 public:
  RelaxedCapture() { cuda().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cuda().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Makes a context current for the scope.
class InContext {
 public:
  explicit InContext(CUcontext context)
      : isPushed_(cuda().cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {}
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    if (CUcontext popped = nullptr; isPushed_) {
      cuda().cuCtxPopCurrent_v2(&popped);
    }
  }

  explicit operator bool() const { return isPushed_; }

 private:
  bool isPushed_;
};

/// Also true where the driver cannot say, since the call in hand is then bound to fail.
inline bool isCapturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return cuda().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// Whether the stream's meaning depends on the current context.
inline bool isDefaultStream(CUstream stream) {
  return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

}  // namespace tranche
