#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "base/function_ref.h"
#include "base/vector.h"
#include "limiter/metering/batch.h"

namespace tranche {

/// The open batch of each stream. A lane keeps its slot between batches, until another needs it.
/// Only slotOf and tallyAt may be called without the Gate's lock.
class Lanes {
 public:
  std::optional<unsigned> slotOf(uint64_t lane) const {
    for (size_t way = 0; way < kWays; ++way) {
      if (slots_[(lane + way) % kSlots].lane.load(std::memory_order_relaxed) == lane) {
        return (lane + way) % kSlots;
      }
    }
    return std::nullopt;
  }

  Tally& tallyAt(unsigned slot) { return slots_[slot].tally; }

  /// Lets `room` more launches join `batch`, until it is `length` long. `displace` is given the
  /// batch that had to make way, if any. Returns whether a slot changed hands.
  bool open(const Batch& batch, int64_t room, Nanos length,
            FunctionRef<void(const Batch&)> displace) {
    Slot& slot = slots_[slotOf(batch.lane).value_or(slotToTake(batch.lane))];
    const uint64_t earlier = slot.lane;
    takeIf([&](const Batch& other) { return other.lane == earlier; }, displace);
    slot.batch = batch;
    slot.room = room;
    slot.lane = batch.lane;
    slot.padding = Tally::kLongest - length;
    slot.tally.open(room, slot.padding + batch.expected);
    open_.push(&slot);
    return earlier != 0 && earlier != batch.lane;
  }

  /// Closes the lane's batch to further launches, and hands it over.
  std::optional<Batch> take(uint64_t lane) {
    std::optional<Batch> taken;
    takeIf([&](const Batch& batch) { return batch.lane == lane; },
           [&](const Batch& batch) { taken = batch; });
    return taken;
  }

  void takeIf(FunctionRef<bool(const Batch&)> isWanted, FunctionRef<void(const Batch&)> receive) {
    open_.eraseIf([&](Slot* slot) {
      if (!isWanted(slot->batch)) {
        return false;
      }
      const Tally::Count count = slot->tally.close();
      slot->batch.launches += slot->room - count.launchesLeft;
      slot->batch.expected = count.expected - slot->padding;
      receive(slot->batch);
      return true;
    });
  }

  /// The stream of some open batch that `isWanted`, or null.
  CUstream findStream(FunctionRef<bool(const Batch&)> isWanted) const {
    const auto* found = std::ranges::find_if(open_, isWanted, &Slot::batch);
    return found == open_.end() ? nullptr : (*found)->batch.stream;
  }

  int64_t openCount() const { return static_cast<int64_t>(open_.size()); }

  /// The launches in all open batches.
  int64_t launches() const {
    int64_t launches = 0;
    for (const Slot* slot : open_) {
      launches += slot->batch.launches + slot->room - slot->tally.peek().launchesLeft;
    }
    return launches;
  }

 private:
  static constexpr size_t kSlots = 256;
  static constexpr size_t kWays = 4;

  struct alignas(64) Slot {
    std::atomic<uint64_t> lane;
    Tally tally;
    int64_t room;
    Nanos padding;
    Batch batch;
  };

  /// The one that has gone longest without a batch.
  unsigned slotToTake(uint64_t lane) const {
    size_t chosen = lane % kSlots;
    for (size_t way = 1; way < kWays; ++way) {
      const size_t other = (lane + way) % kSlots;
      chosen = slots_[other].batch.openedAt < slots_[chosen].batch.openedAt ? other : chosen;
    }
    return chosen;
  }

  std::array<Slot, kSlots> slots_{};
  Vector<Slot*> open_;
};

}  // namespace tranche
