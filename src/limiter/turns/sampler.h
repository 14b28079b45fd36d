#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.h"
#include "base/random.h"

namespace tranche {

/// Picks the small launches that are timed alone, to keep their estimates true. It counts launches
/// and not time, so that a kernel is picked as often as it runs, wherever it stands in a loop.
class Sampler {
 public:
  /// A sample costs the host about 15 us, with the batch that it cuts short.
  static constexpr Nanos kInterval = 4ms;

  explicit Sampler(uint64_t seed) : dice_(seed) {}

  void count(int64_t launches) { untilSample_ -= launches; }
  /// How many launches may pass before one is due.
  int64_t untilSample() const { return untilSample_; }

  /// Whether to time the launch in hand alone.
  bool take(Nanos now) {
    // If the launches have become far slower, the count would take too long to run out.
    const Nanos elapsed = std::max(now - sampledAt_, 1ns);
    if (untilSample_ > 0 && elapsed < 4 * kInterval) {
      return false;
    }
    constexpr int64_t kShortestGap = 4;
    constexpr int64_t kLongestGap = 2048;
    const int64_t perInterval = (gap_ - untilSample_ + 1) * kInterval / elapsed;
    const int64_t mean = std::clamp(perInterval, kShortestGap, kLongestGap);
    gap_ = untilSample_ = static_cast<int64_t>(dice_.between(mean / 2, mean * 3 / 2));
    sampledAt_ = now;
    return true;
  }

 private:
  Dice dice_;
  int64_t gap_ = 0;
  int64_t untilSample_ = 0;
  Nanos sampledAt_{};
};

}  // namespace tranche
