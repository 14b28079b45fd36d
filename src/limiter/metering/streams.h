#pragma once

#include <array>
#include <atomic>

#include "base/hash.h"
#include "limiter/call.h"
#include "limiter/metering/launch_cache.h"

namespace tranche {

/// What the program's streams are doing besides our work. Cheap enough to ask on every launch.
class Streams {
 public:
  /// Captured launches are not work. The driver is asked only while some capture is under way.
  bool isCaptured(CUstream stream) const { return isAnyCaptured() && isCapturing(stream); }
  bool isAnyCaptured() const { return captures_.load(std::memory_order_relaxed) != 0; }

  CUresult beginCapture(DriverCall call) {
    ++captures_;
    LaunchCache::invalidateAll();
    const CUresult status = call();
    captures_ -= status == CUDA_SUCCESS ? 0 : 1;
    return status;
  }

  CUresult endCapture(CUstream stream, DriverCall call) {
    const bool wasCapturing = isCaptured(stream);
    const CUresult status = call();
    captures_ -= wasCapturing && !isCapturing(stream) ? 1 : 0;
    return status;
  }

  /// A wait or a host copy: time in the stream that is not time on the card.
  void interrupt(CUstream stream) {
    interruptions_[cellOf(stream)].fetch_add(1, std::memory_order_relaxed);
  }

  /// Streams may share a count, which only makes us lean on estimates more.
  uint32_t interruptions(CUstream stream) const {
    return interruptions_[cellOf(stream)].load(std::memory_order_relaxed);
  }

 private:
  static constexpr size_t kCells = 256;
  static size_t cellOf(CUstream stream) { return scramble(bitsOf(stream)) % kCells; }

  std::atomic<int> captures_{0};
  std::array<std::atomic<uint32_t>, kCells> interruptions_{};
};

}  // namespace tranche
