#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/hash.h"
#include "limiter/metering/open_batches.h"
#include "state/card_id.h"

namespace tranche {

/// All that is known about a launch that has been seen before, in one word.
///
/// The driver's launch leaves the processor's caches cold, so each line that we touch costs an
/// empty launch a third of a percent. A launch that is cached touches four or five.
class LaunchCache {
 public:
  using Key = uint64_t;

  struct Entry {
    enum class Kind : uint8_t { None, Unmetered, Joining };

    Kind kind = Kind::None;
    /// The batch to join: the gate's number, and its cell in that gate's OpenBatches.
    unsigned gate = 0;
    unsigned cell = 0;
    Nanos cost{};
  };

  /// `place` stands for the queue that the launch goes to. Take the key before looking at what the
  /// entry will say, so that invalidateAll meanwhile voids it.
  static Key keyOf(const void* function, uint64_t threads, uint64_t place) {
    return (bitsOf(function) * 0x9e3779b97f4a7c15 ^ threads * 0xc2b2ae3d27d4eb4f) +
           (place * 0xd6e8feb86659fd93 ^ common.epoch.load(std::memory_order_relaxed));
  }

  /// Whether the launch may go straight to the driver. It has then been counted.
  [[gnu::always_inline]] static bool admit(Key key) {
    const auto word = std::bit_cast<Word>(wordOf(key).load(std::memory_order_relaxed));
    if (word.tag != tagOf(key)) {
      return false;
    }
    return word.kind == static_cast<unsigned>(Entry::Kind::Joining)
               ? common.gates[word.gate]->counterAt(word.cell).tryAdd(Nanos(word.cost))
               : word.kind == static_cast<unsigned>(Entry::Kind::Unmetered);
  }

  static void grant(Key key, const Entry& entry) {
    const Word word{tagOf(key), static_cast<uint32_t>(entry.kind), entry.gate, entry.cell,
                    static_cast<uint32_t>(entry.cost.count())};
    wordOf(key).store(std::bit_cast<uint64_t>(word), std::memory_order_relaxed);
  }

  static void invalidateAll() {
    for (uint64_t seen = common.epoch;
         !common.epoch.compare_exchange_weak(seen, scramble(seen + 1));) {
    }
  }

  /// `gate` is below kMaxCards.
  static void enrol(unsigned gate, OpenBatches& openBatches) { common.gates[gate] = &openBatches; }

  /// Where a quick hook keeps the driver's own entry.
  static std::atomic<void*>& driverEntry(size_t hook) { return common.driverEntries[hook]; }
  /// The process's context if it has just one, and otherwise null. Asking the driver for the
  /// current one takes half as long as all the rest of a cached launch.
  static std::atomic<CUcontext>& soleContext() { return common.soleContext; }

 private:
  struct Word {
    uint32_t tag;
    uint32_t kind : 2;
    uint32_t gate : 4;
    uint32_t cell : 8;
    uint32_t cost : 18;
  };
  static constexpr unsigned kIndexBits = 13;

  static std::atomic<uint64_t>& wordOf(Key key) { return words[key >> (64 - kIndexBits)]; }
  static uint32_t tagOf(Key key) { return static_cast<uint32_t>(key >> (32 - kIndexBits)); }

  /// What every launch reads, in one line for a process with one or two cards.
  struct alignas(64) Common {
    std::atomic<uint64_t> epoch;
    std::atomic<CUcontext> soleContext;
    std::array<std::atomic<void*>, 4> driverEntries;
    std::array<OpenBatches*, kMaxCards> gates;
  };

  static inline constinit Common common{};
  static inline constinit std::array<std::atomic<uint64_t>, 1U << kIndexBits> words{};
};

}  // namespace tranche
