#pragma once

#include "base/clock.h"

namespace tranche {

/// Tells when a job's tiny kernels are only sampled, and not counted one by one.
///
/// Counting costs an empty launch 1.5%. A job that does little but launch is spared that while no
/// limit depends on its figures.
class SamplingMode {
 public:
  /// `launches` have been made since the last call.
  void review(int64_t launches, bool isUnconstrained, bool isWorking, Nanos now) {
    constexpr Nanos kSpan = 50ms;
    constexpr Nanos kLongestGap = 25us;
    // Now and then the estimates are brought up to date.
    constexpr unsigned kSpansPerCheck = 32;
    launches_ += launches;
    isOn_ = isOn_ && isUnconstrained;
    if (now - countedSince_ >= kSpan) {
      isOn_ = launches_ * kLongestGap >= now - countedSince_ && isUnconstrained && isWorking &&
              ++reviews_ % kSpansPerCheck != 0;
      launches_ = 0;
      countedSince_ = now;
    }
  }

  bool isOn() const { return isOn_; }

 private:
  bool isOn_ = false;
  int64_t launches_ = 0;
  Nanos countedSince_{};
  unsigned reviews_ = 0;
};

}  // namespace tranche
