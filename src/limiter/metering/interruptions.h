#pragma once

#include <array>
#include <atomic>

#include "abi/cuda_types.h"
#include "base/hash.h"

namespace tranche {

/// Counts each stream's waits and host copies: time in the stream that is not time on the card.
class Interruptions {
 public:
  /// Only a change of the count is looked for, so two threads may make the same one.
  static void note(CUstream stream) {
    countOf(stream).store(of(stream) + 1, std::memory_order_relaxed);
  }

  /// Streams may share a count, which only makes us lean on estimates more.
  static uint32_t of(CUstream stream) { return countOf(stream).load(std::memory_order_relaxed); }

 private:
  static std::atomic<uint32_t>& countOf(CUstream stream) {
    return counts[scramble(bitsOf(stream)) % counts.size()];
  }

  static inline constinit std::array<std::atomic<uint32_t>, 256> counts{};
};

}  // namespace tranche
