#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/clock.h"
#include "state/limits.h"

namespace tranche {

/// A tenant earns time on the card at the rate of its ceiling, and spends what its work takes.
///
/// All that is stored is the moment at which the balance is zero. So earning needs no timer, and
/// the tenant's processes share one balance through one atomic word.
class Credit {
 public:
  /// Savings stop at this much waiting, or at kLongestBurst on the card if that takes longer.
  static constexpr Nanos kLongestSaving = 100ms;
  static constexpr Nanos kLongestBurst = 40ms;

  Credit(std::atomic<int64_t>& debtPaidAt, unsigned ceiling)
      : debtPaidAt_(debtPaidAt), ceiling_(ceiling) {}

  Nanos debtPaidAt() const { return Nanos(debtPaidAt_.load(std::memory_order_relaxed)); }

  /// Negative in debt, which has no floor.
  Nanos balance(Nanos now) const {
    return std::min(now - debtPaidAt(), savingTime()) * ceiling_ / kWholeCard;
  }

  /// Charges for work that began at `beganAt`. What was earned since then is not capped, or a long
  /// kernel would lose the credit that it earned while it ran.
  void spend(Nanos beganAt, Nanos amount) const {
    int64_t seen = debtPaidAt_.load(std::memory_order_relaxed);
    const Nanos earliest = beganAt - savingTime();
    while (!debtPaidAt_.compare_exchange_weak(
        seen, (std::max(Nanos(seen), earliest) + timeToEarn(amount)).count())) {
    }
  }

  /// Keeps the debt the same in time on the card, when it is to be paid at another ceiling.
  void reprice(Nanos now, unsigned ceiling) const {
    const Nanos debt = ceiling_ == kWholeCard ? 0ns : -balance(now);
    debtPaidAt_ = (now + debt * kWholeCard / ceiling).count();
  }

 private:
  Nanos timeToEarn(Nanos amount) const { return amount * kWholeCard / ceiling_; }
  Nanos savingTime() const { return std::max(kLongestSaving, timeToEarn(kLongestBurst)); }

  std::atomic<int64_t>& debtPaidAt_;
  int64_t ceiling_;
};

}  // namespace tranche
