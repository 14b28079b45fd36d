#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace tranche {

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr uint64_t kGiB = 1024 * kMiB;

/// Small enough that sums of sizes cannot overflow.
constexpr uint64_t kBeyondAnyCard = kGiB * kMiB;

/// These two stop at kBeyondAnyCard, so that an absurd request cannot wrap into a small one.
constexpr uint64_t roundUp(uint64_t bytes, uint64_t unit) {
  return (std::min(bytes, kBeyondAnyCard) + unit - 1) / unit * unit;
}

constexpr uint64_t times(uint64_t count, uint64_t bytes) {
  return bytes != 0 && count > kBeyondAnyCard / bytes ? kBeyondAnyCard : count * bytes;
}

constexpr uint64_t minusOrZero(uint64_t from, uint64_t amount) {
  return from > amount ? from - amount : 0;
}

/// What a number with no unit means.
enum class BareNumber { Refused, Bytes };

/// Reads 4Gi, 4GiB, 4G, 4g, 4096m, 1.5g and the like, all as powers of 1024. A size under 1 MiB
/// is taken for a slip and refused.
Result<uint64_t> parseSize(std::string_view text, BareNumber bare);

/// Reads 30 or 30%, from 1 to 100.
Result<unsigned> parsePercent(std::string_view text);

/// Reads a whole number, which may be negative.
Result<int> parsePriority(std::string_view text);

/// "524 MiB", rounded up.
Text<31> inMiB(uint64_t bytes);

}  // namespace tranche
