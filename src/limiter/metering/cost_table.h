#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/clock.h"
#include "base/hash.h"

namespace tranche {

/// Names launches that should cost the same: one function, graph or kind of copy, at sizes within
/// a quarter of each other.
inline uint64_t workKey(const void* what, uint64_t size) {
  const uint64_t shift = std::bit_width(size >> 3U);
  const uint64_t sizeClass = shift * 8 + (size >> shift);
  return scramble(bitsOf(what) + (sizeClass << 52U)) | 1U;
}

struct Cost {
  Nanos expected;
  bool isKnown = false;
  /// Whether it may share a pair of events with other launches: always, or where no limit hangs on
  /// it.
  bool isSmall = false;
  bool isModest = false;
  bool isCollective = false;
};

/// What each kind of launch has taken. Read with no lock; written by one thread at a time.
class CostTable {
 public:
  /// An unknown launch counts as a whole turn.
  static constexpr Nanos kUnknown = 10ms;
  /// From here up, a pair of events costs a launch 2% at most, so each gets its own.
  static constexpr Nanos kLarge = 200us;
  /// The first launches run cold.
  static constexpr uint32_t kSamplesToTrust = 3;

  Cost find(uint64_t key) const {
    for (size_t way = 0; way < kWays; ++way) {
      const Entry& entry = entries_[(key + way) % kEntries];
      if (entry.key.load(std::memory_order_acquire) == key) {
        const Kind kind = entry.kind.load(std::memory_order_relaxed);
        return {entry.mean.load(std::memory_order_relaxed), true, kind == Kind::Small,
                kind <= Kind::Modest, kind == Kind::Collective};
      }
    }
    return {kUnknown};
  }

  /// Returns whether a launch that passed for small no longer does.
  bool learn(uint64_t key, Nanos took, bool isCollective = false) {
    const bool wasSmall = find(key).isSmall;
    Entry& entry = entryFor(key);
    if (entry.key != key) {
      entry.key = 0;
      entry.samples = 0;
      entry.peak = 0ns;
    }
    ++entry.samples;
    // The second sample replaces the first, which may have waited for its code to load.
    const int64_t weight = std::clamp<int64_t>(entry.samples - 1, 1, kMemory);
    entry.mean = entry.mean.load() + (took - entry.mean.load()) / weight;
    // The peak sinks slowly, so a launch that is large now and then stays measured.
    entry.peak = entry.samples <= 2 ? took : std::max(took, entry.peak - entry.peak / 64);
    entry.kind = isCollective                                                   ? Kind::Collective
                 : entry.samples < kSamplesToTrust || entry.peak >= 10 * kLarge ? Kind::Large
                 : entry.peak >= kLarge                                         ? Kind::Modest
                                                                                : Kind::Small;
    entry.key = key;
    return wasSmall && entry.kind != Kind::Small;
  }

 private:
  static constexpr size_t kEntries = 8192;
  static constexpr size_t kWays = 4;
  static constexpr int64_t kMemory = 4;

  enum class Kind : uint8_t { Small, Modest, Large, Collective };

  struct Entry {
    std::atomic<uint64_t> key;
    std::atomic<Nanos> mean;
    Nanos peak;
    uint32_t samples;
    std::atomic<Kind> kind;
  };

  Entry& entryFor(uint64_t key) {
    for (size_t way = 0; way < kWays; ++way) {
      Entry& entry = entries_[(key + way) % kEntries];
      if (entry.key == key || entry.key == 0) {
        return entry;
      }
    }
    return entries_[(key + ++evictions_ % kWays) % kEntries];
  }

  std::array<Entry, kEntries> entries_{};
  size_t evictions_ = 0;
};

}  // namespace tranche
