#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.h"
#include "base/random.h"

namespace tranche {

/// Picks the small launches that are timed alone, to keep their estimates true.
///
/// Only a random count ever picks a launch. The clock would pick those that follow a wait, and
/// never see the rest of the program's loop.
class Sampler {
 public:
  /// A sample costs a PyTorch job about 60 us, with the batch that it cuts short.
  static constexpr Nanos kInterval = 4ms;

  explicit Sampler(uint64_t seed) : dice_(seed) {}

  void count(int64_t launches) {
    untilSample_ -= launches;
    launches_ += launches;
  }
  /// How many launches may pass before one is due.
  int64_t untilSample() const { return untilSample_; }
  /// How many launches the host has lately made in `time`.
  int64_t launchesIn(Nanos time) const { return perInterval_ * time / kInterval; }

  /// Brings the next sample forward, to a random one of the next `launches`.
  void hasten(int64_t launches) {
    untilSample_ = untilSample_ > launches ? randomGap(launches / 2) : untilSample_;
  }

  /// Whether to time the launch in hand alone. `sparseness` multiplies the interval.
  bool take(Nanos now, int64_t sparseness = 1) {
    // Long enough to see bursts and the waits between them as one rate.
    constexpr Nanos kRateSpan = 16 * kInterval;
    // A job that starts after a rest must not be sampled at the rest's rate for a whole span.
    constexpr int kMostPerSpan = 24;
    if (now - countedSince_ >= kRateSpan || samples_ >= kMostPerSpan) {
      perInterval_ = launches_ * kInterval / (now - countedSince_ + 1ns);
      // The more of its time a job spends launching, the less slack it has to hide samples in.
      constexpr int64_t kRelentless = 128;
      meanGap_ = std::clamp(perInterval_ * std::max(sparseness, 1 + perInterval_ / kRelentless),
                            kShortestGap, kLongestGap);
      hasten(2 * meanGap_);
      launches_ = samples_ = 0;
      countedSince_ = now;
    }
    if (untilSample_ > 0) {
      return false;
    }
    untilSample_ = randomGap(meanGap_);
    ++samples_;
    return true;
  }

 private:
  static constexpr int64_t kShortestGap = 6;
  static constexpr int64_t kLongestGap = 4096;

  int64_t randomGap(int64_t mean) { return static_cast<int64_t>(dice_.between(1, 2 * mean)); }

  Dice dice_;
  int64_t perInterval_ = 0;
  int64_t meanGap_ = kShortestGap;
  int64_t untilSample_ = 0;
  int64_t launches_ = 0;
  int64_t samples_ = 0;
  Nanos countedSince_{};
};

}  // namespace tranche
