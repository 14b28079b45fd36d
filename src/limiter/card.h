#pragma once

#include <array>

#include "limiter/memory/card_memory.h"
#include "limiter/seat.h"
#include "limiter/turns/gate.h"

namespace tranche {

/// All that this process keeps about one card. Never destroyed.
class Card {
 public:
  /// `number` counts this process's cards from zero.
  Card(const CardId& id, unsigned number, const std::array<Seat, kMaxSeats>& seats,
       size_t seatCount)
      : id_(id), seatStore_(seats), seats_(seatStore_.data(), seatCount), gate_(seats_, number) {}

  const CardId& id() const { return id_; }
  Seats seats() const { return seats_; }
  CardMemory& memory() { return memory_; }
  Gate& gate() { return gate_; }
  /// Held while the primary context starts.
  Mutex& primaryMutex() { return primaryMutex_; }

 private:
  CardId id_;
  std::array<Seat, kMaxSeats> seatStore_;
  Seats seats_;
  CardMemory memory_{id_, seats_};
  Gate gate_;
  Mutex primaryMutex_;
};

}  // namespace tranche
