#include "state/board.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <bit>

#include "base/random.h"

namespace tranche {
namespace {

constexpr size_t kBoardBytes = kMaxSlots * sizeof(BoardSlot);
constexpr size_t kOwnersPart = offsetof(BoardSlot, checksum);

off_t offsetOf(size_t slot) {
  return static_cast<off_t>(slot * sizeof(BoardSlot));
}

/// Never zero, which marks a slot that was left empty on purpose.
uint64_t checksumOf(const BoardSlot& slot) {
  const auto words = std::bit_cast<std::array<uint64_t, sizeof slot / 8>>(slot);
  uint64_t sum = kBoardVersion;
  for (size_t index = offsetof(BoardSlot, bid) / 8; index < words.size(); ++index) {
    sum = std::rotl(sum, 23) * 0x9e3779b97f4a7c15 + words[index];
  }
  return scramble(sum) | 1U;
}

void writeAt(const File& file, off_t offset, const void* bytes, size_t size) {
  [[maybe_unused]] const ssize_t written = pwrite(file.get(), bytes, size, offset);
}

/// Returns kMaxSlots if all are locked.
size_t takeSlot(const File& file, const Board::Slots& slots) {
  // Slots that look free come first, so that many starters do not each try every lock.
  const Nanos lately = monotonicNow() - 1s;
  for (const bool mayLookTaken : {false, true}) {
    for (size_t slot = 0; slot < kMaxSlots; ++slot) {
      const bool looksTaken = slot < slots.size() && slots[slot].report.takenAt > lately;
      if (looksTaken == mayLookTaken && file.tryLock(static_cast<off_t>(slot))) {
        return slot;
      }
    }
  }
  return kMaxSlots;
}

}  // namespace

Board::Board(std::string_view folder, const CardId& card)
    : path_(Path::of(folder, "/tranche.board", kBoardVersion, ".", card.text())) {}

Board::Seating Board::join() {
  const KeepErrno keep;
  constexpr mode_t kEveryone = 0666;
  const File file = File::openOrCreate(path_.cString(), kEveryone);
  const std::optional<FileFacts> facts = file ? file.facts() : std::nullopt;
  if (facts && slot_ && facts->inode == inode_) {
    return Seating::Seated;
  }
  leave();
  if (!facts || !S_ISREG(facts->mode)) {
    return Seating::Unusable;
  }
  Slots slots;
  Visit(*this, File::open(path_.cString(), O_RDONLY | O_NOFOLLOW)).read(slots);
  const size_t slot = takeSlot(file, slots);
  if (slot == kMaxSlots) {
    // Locks with nobody behind them must not keep a job from starting.
    const bool isFull =
        std::ranges::count(slots, 0, &BoardSlot::checksum) == 0 && slots.size() == kMaxSlots;
    return isFull ? Seating::Full : Seating::Unusable;
  }
  mapping_ = file.mapWithoutHeirs(kBoardBytes);
  if (mapping_ == nullptr) {
    return Seating::Unusable;
  }
  // Every look at the board reads to its end, so that is kept near.
  if (!file.isLockedByOthers(static_cast<off_t>(slot), kMaxSlots)) {
    [[maybe_unused]] const int status = ftruncate(file.get(), offsetOf(slot));
  }
  slot_ = slot;
  inode_ = facts->inode;
  return Seating::Seated;
}

void Board::leave() {
  freePages(mapping_.exchange(nullptr), kBoardBytes);
  slot_.reset();
}

Board::Visit Board::visit() const {
  const KeepErrno keep;
  return {*this, File::open(path_.cString(), (slot_ ? O_RDWR : O_RDONLY) | O_NOFOLLOW)};
}

const void* Board::bellOf(size_t slot) const {
  return reinterpret_cast<const void*>(bitsOf(mapping_) + offsetOf(slot));
}

void Board::awaitRing(size_t slot, uint32_t bell, Nanos timeout) const {
  const KeepErrno keep;
  const timespec span = toTimespec(timeout);
  if (syscall(SYS_futex, bellOf(slot), FUTEX_WAIT, bell, &span) != 0 && errno == EFAULT) {
    sleepFor(std::min<Nanos>(timeout, 1ms));
  }
}

/// False if some slot was damaged, or was being written.
bool Board::Visit::tryRead(Slots& slots) const {
  size_t count = 0;
  for (size_t room = std::max<size_t>(slots.size() + 1, 16);; room *= 4) {
    slots.resize(std::min(room, kMaxSlots));
    const ssize_t size = pread(file_.get(), slots.begin(), offsetOf(slots.size()), 0);
    count = std::max<ssize_t>(size, 0) / sizeof(BoardSlot);
    if (count < slots.size() || count == kMaxSlots) {
      break;
    }
  }
  slots.resize(count);
  bool isWhole = true;
  for (BoardSlot& slot : slots) {
    if (slot.checksum == 0 || slot.checksum != checksumOf(slot)) {
      isWhole = isWhole && slot.checksum == 0;
      slot = {.bell = slot.bell, .bid = {}, .report = {}};
    }
  }
  return isWhole;
}

void Board::Visit::read(Slots& slots) const {
  const KeepErrno keep;
  if (!tryRead(slots)) {
    tryRead(slots);
  }
}

void Board::Visit::write(BoardSlot own) const {
  const KeepErrno keep;
  own.checksum = checksumOf(own);
  if (board_.slot_) {
    writeAt(file_, offsetOf(*board_.slot_) + kOwnersPart,
            reinterpret_cast<const char*>(&own) + kOwnersPart, sizeof own - kOwnersPart);
  }
}

void Board::Visit::erase() const {
  const KeepErrno keep;
  const uint64_t empty = 0;
  if (board_.slot_) {
    writeAt(file_, offsetOf(*board_.slot_) + kOwnersPart, &empty, sizeof empty);
  }
}

void Board::Visit::ring(size_t slot) const {
  const KeepErrno keep;
  const auto bell = static_cast<uint32_t>(monotonicNow().count());
  writeAt(file_, offsetOf(slot), &bell, sizeof bell);
  syscall(SYS_futex, board_.bellOf(slot), FUTEX_WAKE, INT32_MAX);
}

}  // namespace tranche
