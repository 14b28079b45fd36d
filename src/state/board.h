#pragma once

#include <atomic>
#include <optional>
#include <string_view>

#include "base/file.h"
#include "base/vector.h"
#include "state/board_layout.h"
#include "state/card_id.h"

namespace tranche {

/// One process's way to a card's board. No method fails or waits for another process: a board
/// that is damaged or missing reads as empty.
///
/// The file is opened for each visit, since the program may close or reuse any descriptor.
class Board {
 public:
  using Slots = Vector<BoardSlot>;

  class Visit {
   public:
    /// Fills `slots`, by slot number. Those that are not in use are left at their defaults.
    void read(Slots& slots) const;
    /// Whether the slot's process is alive.
    bool isHeld(size_t slot) const { return file_.isLockedByOthers(static_cast<off_t>(slot)); }
    void write(BoardSlot own) const;
    void erase() const;
    void ring(size_t slot) const;

   private:
    friend class Board;
    Visit(const Board& board, File file) : board_(board), file_(std::move(file)) {}
    bool tryRead(Slots& slots) const;

    const Board& board_;
    File file_;
  };

  enum class Seating { Seated, Full, Unusable };

  Board(std::string_view folder, const CardId& card);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board() { leave(); }

  const Path& path() const { return path_; }

  /// Takes a slot, unless it has one in the file that now bears the name. Makes the file if need
  /// be.
  Seating join();
  std::optional<size_t> slot() const { return slot_; }

  Visit visit() const;

  /// Sleeps until the slot's bell is no longer `bell`, for `timeout` at most. Needs no lock.
  void awaitRing(size_t slot, uint32_t bell, Nanos timeout) const;

 private:
  void leave();
  const void* bellOf(size_t slot) const;

  Path path_;
  std::optional<size_t> slot_;
  uint64_t inode_ = 0;
  /// Only the kernel looks through it. It keeps the slot's lock, and gives the bells addresses.
  std::atomic<void*> mapping_{nullptr};
};

}  // namespace tranche
