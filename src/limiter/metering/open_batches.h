#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "base/function_ref.h"
#include "base/vector.h"
#include "limiter/metering/batch.h"

namespace tranche {

/// The open batch of each stream. A lane keeps its cell between batches, until another needs it.
/// Only cellOf and counterAt may be called without the Gate's lock.
class OpenBatches {
 public:
  std::optional<unsigned> cellOf(uint64_t lane) const {
    for (size_t way = 0; way < kWays; ++way) {
      if (cells_[(lane + way) % kCells].lane.load(std::memory_order_relaxed) == lane) {
        return (lane + way) % kCells;
      }
    }
    return std::nullopt;
  }

  BatchCounter& counterAt(unsigned cell) { return cells_[cell].counter; }

  /// Lets `room` more launches join `batch`, until it is `length` long. `displace` is given the
  /// batch that had to make way, if any. Returns whether a cell changed hands.
  bool open(const Batch& batch, int64_t room, Nanos length,
            FunctionRef<void(const Batch&)> displace) {
    Cell& cell = cells_[cellOf(batch.lane).value_or(cellToTake(batch.lane))];
    const uint64_t earlier = cell.lane;
    takeIf([&](const Batch& other) { return other.lane == earlier; }, displace);
    cell.batch = batch;
    cell.room = room;
    cell.lane = batch.lane;
    cell.padding = QueueLimits::kLongestBatch - length;
    cell.counter.open(room, cell.padding + batch.expected);
    open_.push(&cell);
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
    open_.eraseIf([&](Cell* cell) {
      if (!isWanted(cell->batch)) {
        return false;
      }
      const BatchCounter::Count count = cell->counter.close();
      cell->batch.launches += cell->room - count.launchesLeft;
      cell->batch.expected = count.expected - cell->padding;
      receive(cell->batch);
      return true;
    });
  }

  /// Lets no more launches join the open batches. The next launch on each stream will close its
  /// own.
  void stopJoining() {
    for (Cell* cell : open_) {
      cell->room -= cell->counter.takeRoom();
    }
  }

  /// The stream of some open batch that `isWanted`, or null.
  CUstream findStream(FunctionRef<bool(const Batch&)> isWanted) const {
    const auto* found = std::ranges::find_if(open_, isWanted, &Cell::batch);
    return found == open_.end() ? nullptr : (*found)->batch.stream;
  }

  int64_t openCount() const { return static_cast<int64_t>(open_.size()); }

  /// The launches in all open batches.
  int64_t launches() const {
    int64_t launches = 0;
    for (const Cell* cell : open_) {
      launches += cell->batch.launches + cell->room - cell->counter.peek().launchesLeft;
    }
    return launches;
  }

 private:
  static constexpr size_t kCells = 256;
  static constexpr size_t kWays = 4;

  struct alignas(64) Cell {
    std::atomic<uint64_t> lane;
    BatchCounter counter;
    int64_t room;
    Nanos padding;
    Batch batch;
  };

  /// The one that has gone longest without a batch.
  unsigned cellToTake(uint64_t lane) const {
    size_t chosen = lane % kCells;
    for (size_t way = 1; way < kWays; ++way) {
      const size_t other = (lane + way) % kCells;
      chosen = cells_[other].batch.openedAt < cells_[chosen].batch.openedAt ? other : chosen;
    }
    return chosen;
  }

  std::array<Cell, kCells> cells_{};
  Vector<Cell*> open_;
};

}  // namespace tranche
