#pragma once

#include <algorithm>
#include <cstdint>

namespace tranche {

constexpr uint64_t kNoCap = UINT64_MAX;
constexpr unsigned kWholeCard = 100;

/// What a tenant may use of one card.
struct Limits {
  uint64_t memory = kNoCap;
  /// Percent of the card's time.
  unsigned ceiling = kWholeCard;

  bool operator==(const Limits&) const = default;

  Limits tightenedBy(const Limits& other) const {
    return {std::min(memory, other.memory), std::min(ceiling, other.ceiling)};
  }
};

}  // namespace tranche
