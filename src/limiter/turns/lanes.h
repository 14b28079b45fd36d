#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "base/function_ref.h"
#include "base/vector.h"
#include "limiter/turns/batch.h"

namespace tranche {

/// The open batch of each stream. Only tryJoin may be called without the Gate's lock.
class Lanes {
 public:
  /// Adds a launch to the lane's open batch, if it has one with room.
  bool tryJoin(uint64_t lane, Nanos cost) {
    for (size_t way = 0; way < kWays; ++way) {
      Slot& slot = slots_[(lane + way) % kSlots];
      if (slot.lane.load(std::memory_order_relaxed) == lane) {
        return slot.tally.tryAdd(cost);
      }
    }
    return false;
  }

  /// Lets `room` more launches join `batch`. Returns the batch that had to make way, if any.
  std::optional<Batch> open(const Batch& batch, int64_t room) {
    Slot* chosen = slotOf(batch.lane);
    for (size_t way = 0; way < kWays && chosen == nullptr; ++way) {
      Slot& slot = slots_[(batch.lane + way) % kSlots];
      chosen = slot.lane == 0 || way == kWays - 1 ? &slot : nullptr;
    }
    const std::optional<Batch> displaced = take(chosen->lane);
    chosen->batch = batch;
    chosen->room = room;
    chosen->tally.open(room);
    chosen->lane = batch.lane;
    open_.push(chosen);
    return displaced;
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
      slot->lane = 0;
      slot->batch.launches += slot->room - count.launchesLeft;
      slot->batch.expected += count.expected;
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
    Batch batch;
  };

  Slot* slotOf(uint64_t lane) {
    const auto* found = std::ranges::find_if(open_, [&](Slot* slot) { return slot->lane == lane; });
    return found == open_.end() ? nullptr : *found;
  }

  std::array<Slot, kSlots> slots_{};
  Vector<Slot*> open_;
};

}  // namespace tranche
