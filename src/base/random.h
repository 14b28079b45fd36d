#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "base/clock.h"
#include "base/hash.h"
#include "base/keep_errno.h"

namespace tranche {

/// For names and seeds. Differs between processes even where the kernel has no entropy to give.
inline uint64_t freshRandom() {
  constexpr unsigned kNonBlocking = 1;
  const KeepErrno keep;
  uint64_t bits = 0;
  syscall(SYS_getrandom, &bits, sizeof bits, kNonBlocking);
  return bits ^ hashPair(monotonicNow().count(), getpid());
}

/// A quick seeded generator, for jitter.
class Dice {
 public:
  constexpr explicit Dice(uint64_t seed = 0) : state_(seed) {}

  /// Both ends included.
  uint64_t between(uint64_t low, uint64_t high) {
    return low + scramble(++state_) % (high - low + 1);
  }

 private:
  uint64_t state_;
};

}  // namespace tranche
