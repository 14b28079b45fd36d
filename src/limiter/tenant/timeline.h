#pragma once

#include <algorithm>
#include <span>

#include "base/clock.h"
#include "state/ledger_layout.h"

namespace tranche {

/// A stretch of time in which a stream had work on the card for `busy` in all.
struct Usage {
  Nanos begin{};
  Nanos end{};
  Nanos busy{};
};

/// Which recent moments a tenant has paid for. Streams and processes that run side by side use
/// the card once, so they pay once.
///
/// Time is cut into bins, kept in a ring. A bin's word holds its number and how full it is.
class Timeline {
 public:
  static constexpr Nanos kBin{1 << 16};

  explicit Timeline(std::span<SharedWord, kTimelineBins> bins) : bins_(bins) {}

  /// Returns the part of `usage` that was not yet paid for.
  Nanos add(const Usage& usage) const {
    const Nanos remembered = std::max(usage.begin, usage.end - kBin * int64_t{kTimelineBins - 1});
    Nanos left = usage.busy - std::min(usage.busy, remembered - usage.begin);
    for (Nanos at = remembered; at < usage.end && left > 0ns;) {
      const int64_t bin = at / kBin;
      const Nanos next = std::min((bin + 1) * kBin, usage.end);
      left -= fill(bin, std::min(next - at, left));
      at = next;
    }
    return usage.busy - left;
  }

 private:
  static constexpr unsigned kFillBits = 17;

  /// Returns how much of `amount` there was room for.
  Nanos fill(uint64_t bin, Nanos amount) const {
    SharedWord& word = bins_[bin % kTimelineBins];
    for (uint64_t seen = word.load(std::memory_order_relaxed);;) {
      if (seen >> kFillBits > bin) {
        return amount;  // The ring has moved on, and doubt is not in the tenant's favour.
      }
      const Nanos before(seen >> kFillBits == bin ? seen % (1U << kFillBits) : 0);
      const Nanos added = std::clamp(kBin - before, 0ns, amount);
      if (word.compare_exchange_weak(seen, bin << kFillBits | (before + added).count())) {
        return added;
      }
    }
  }

  std::span<SharedWord, kTimelineBins> bins_;
};

}  // namespace tranche
