#include "limiter/swap/evictor.h"

#include "limiter/log.h"
#include "limiter/swap/host_copy.h"
#include "limiter/swap/host_memory.h"

namespace tranche {
namespace {

constexpr Nanos kTick = 50ms;
constexpr Nanos kLeastPatience = 30ms;
constexpr Nanos kMostPatience = 2s;
constexpr Nanos kShortestDrain = 2s;
constexpr Nanos kLongestDrain = 1min;
constexpr Nanos kChoreInterval = 200ms;
constexpr Nanos kIdleBeforeCovering = 1s;

/// Page tables, and something for the program to grow by.
uint64_t withMargin(uint64_t bytes) {
  return bytes + bytes / 128 + 64 * kMiB;
}

Text<255> driverFailed(CUresult status) {
  return Text<255>::of("the driver failed with error ", unsigned{status});
}

}  // namespace

Evictor::Evictor(SwapState& swap, CardRoom& room)
    : swap_(swap), room_(room), drainPatience_(kShortestDrain) {
  room.patience = kLeastPatience;
}

bool Evictor::start(PthreadCreate create) {
  create_ = create;
  return startQuietThread(create, *this);
}

void Evictor::run() {
  for (isWorking_ = true; !swap_.isStopped; isWorking_ = true) {
    const Nanos rest = step();
    isWorking_ = false;
    if (rest != 0ns) {
      room_.awaitRing(bell_, rest);
    }
  }
  isWorking_ = false;
  // The driver may be gone by now, so this thread must not end and run its destructors.
  for (;;) {
    sleepFor(1h);
  }
}

void Evictor::standIn(bool hasRunCollectives) {
  if (hasRunCollectives) {
    swap_.hasRunCollectives = true;
  }
  if (!isWorking_ || !swap_.mutex.tryLockFor(0s)) {
    return;
  }
  if (swap_.isDraining && monotonicNow() > swap_.drainDeadline) {
    room_.own.obstacle = Obstacle::EndlessWork;
  }
  room_.publish();
  swap_.mutex.unlock();
}

void Evictor::stop() {
  swap_.isStopped = true;
  for (const Nanos deadline = monotonicNow() + 500ms; isWorking_ && monotonicNow() < deadline;) {
    sleepFor(100us);
  }
}

Nanos Evictor::step() {
  Errand errand = Errand::Rest;
  {
    const Lock lock(swap_.mutex);
    errand = decide();
    if (errand == Errand::MoveOut) {
      moveOut();
    }
  }
  // These may take long, and the program must be able to allocate meanwhile.
  if (errand == Errand::Cover || errand == Errand::CoverAhead) {
    cover(errand == Errand::Cover);
  } else if (errand == Errand::Drain) {
    drain();
  } else if (errand == Errand::Uncover) {
    swap_.pieces.uncover(room_.account());
  }
  return errand != Errand::Rest ? 0ns : room_.isLeaving ? 1ms : kTick;
}

Evictor::Errand Evictor::decide() {
  const Nanos now = monotonicNow();
  Residency& own = room_.own;
  const bool isSuspended = swap_.isSuspended();
  if (now >= obstacleUntil_) {
    own.obstacle = swap_.hasRunCollectives && !isSuspended ? Obstacle::Collectives
                   : Captures::isAnyOpen()                 ? Obstacle::Capture
                                                           : Obstacle::None;
  }
  swap_.refresh(room_);
  const bool isAsked = room_.look().mustLeave || isSuspended;
  bell_ = room_.bell();
  setLeaving(isAsked && own.movable != 0 && own.obstacle == Obstacle::None);
  room_.publish();

  totals_ = swap_.pieces.totals(room_.account());
  const bool isClosed = swap_.latch.state() == Latch::State::Closed;
  // The program runs on while most of the copy is pinned.
  if (room_.isLeaving && totals_.uncovered > (isClosed ? 0 : Pieces::kStep)) {
    return Errand::Cover;
  }
  if (room_.isLeaving && isClosed) {
    return Errand::MoveOut;
  }
  const bool canDrain = own.obstacle != Obstacle::Capture && own.obstacle != Obstacle::EndlessWork;
  if (!isClosed && (room_.isLeaving || (isSuspended && canDrain && now >= nextDrainAt_))) {
    return std::exchange(swap_.isDraining, true) ? Errand::Rest : Errand::Drain;
  }
  return chooseChore(now);
}

// A process that makes a call before it has finished leaving had only paused.
void Evictor::setLeaving(bool isLeaving) {
  if (isLeaving == std::exchange(room_.isLeaving, isLeaving)) {
    return;
  }
  if (isLeaving) {
    leftAsIdle_ = monotonicNow() >= room_.own.idleFrom;
  } else if (leftAsIdle_) {
    room_.patience = std::clamp(swap_.wakers != 0 ? 4 * room_.patience : room_.patience / 2,
                                kLeastPatience, kMostPatience);
  }
  swap_.refresh(room_);
}

/// Pinning takes several times as long as copying, so an idle process does it ahead of need. It
/// does so only with much of the host's memory to spare, and undoes it when little is left.
Evictor::Errand Evictor::chooseChore(Nanos now) {
  if (now < nextChoreAt_ || Captures::isAnyOpen()) {
    return Errand::Rest;
  }
  const bool mayCover = totals_.uncovered != 0 && now - swap_.lastUse >= kIdleBeforeCovering &&
                        room_.own.obstacle == Obstacle::None;
  const uint64_t unused = totals_.movable - totals_.uncovered;
  const HostRoom room = mayCover || unused != 0 ? roomOnHost() : HostRoom{};
  if (mayCover && room.bytes() >= 2 * withMargin(totals_.uncovered)) {
    return Errand::CoverAhead;
  }
  nextChoreAt_ = now + kChoreInterval;
  // A cgroup's limit was set with the copy in mind. The host's other programs know nothing of it.
  const bool isShort = room.bytes() < withMargin(0) || room.onHost < unused / 2;
  return unused != 0 && isShort ? Errand::Uncover : Errand::Rest;
}

void Evictor::cover(bool isAsked) {
  const HostRoom room = roomOnHost();
  const uint64_t bytes = totals_.nextToCover;
  // Ahead of need, one core is enough.
  void* copy = room.bytes() >= withMargin(totals_.uncovered)
                   ? mapHostCopy(bytes, isAsked ? create_ : nullptr)
                   : nullptr;
  CUresult status = CUDA_ERROR_OUT_OF_MEMORY;
  if (copy != nullptr) {
    status = swap_.contexts.borrowOn(room_.account(), [&](CUcontext context) {
      return swap_.pieces.cover(room_.account(), context, std::exchange(copy, nullptr), bytes);
    });
    freePages(copy, bytes);
  }
  if (status == CUDA_SUCCESS) {
    return;
  }
  swap_.pieces.uncover(room_.account());
  const Lock lock(swap_.mutex);
  nextChoreAt_ = monotonicNow() + 1min;
  if (isAsked && status == CUDA_ERROR_OUT_OF_MEMORY) {
    giveUp(Obstacle::HostMemory, 1s,
           Text<255>::of("its copy needs ", inMiB(withMargin(totals_.movable)), ", and ",
                         room.inCgroups < room.onHost ? "its memory cgroup" : "the host", " has ",
                         inMiB(room.bytes()), " free"));
  } else if (isAsked) {
    giveUp(Obstacle::Driver, 5s, driverFailed(status));
  }
}

void Evictor::drain() {
  Latch& latch = swap_.latch;
  const Nanos deadline = monotonicNow() + drainPatience_;
  {
    const Lock lock(swap_.mutex);
    swap_.drainDeadline = deadline;
    latch.set(Latch::State::Closing);
  }
  bool isEmpty = latch.isEmpty();
  for (; !isEmpty && monotonicNow() < deadline; isEmpty = latch.isEmpty()) {
    sleepFor(100us);
  }
  const std::optional<CUresult> status = isEmpty ? swap_.contexts.awaitAll() : std::nullopt;

  const Lock lock(swap_.mutex);
  swap_.isDraining = false;
  const bool isInTime = isEmpty && latch.state() == Latch::State::Closing;
  latch.set(isInTime && status == CUDA_SUCCESS ? Latch::State::Closed : Latch::State::Open);
  if (!isInTime) {
    giveUp(Obstacle::EndlessWork, drainPatience_, wordsFor(Obstacle::EndlessWork));
    drainPatience_ = std::min(2 * drainPatience_, kLongestDrain);
  } else if (status && *status != CUDA_SUCCESS) {
    giveUp(Obstacle::Driver, 5s, driverFailed(*status));
    nextDrainAt_ = obstacleUntil_;
  } else {
    drainPatience_ = std::max(drainPatience_ / 2, kShortestDrain);
  }
}

void Evictor::moveOut() {
  Pieces::Moved moved;
  const CUresult status = swap_.contexts.borrowOn(room_.account(), [&](CUcontext context) {
    moved = swap_.pieces.moveOut(room_.account(), context);
    return moved.status;
  });
  room_.giveBack(moved.bytes);
  if (moved.bytes != 0) {
    room_.hasLeft = true;
    reported_ = Obstacle::None;
  }
  if (status != CUDA_SUCCESS) {
    giveUp(Obstacle::Driver, 5s, driverFailed(status));
  }
}

void Evictor::giveUp(Obstacle obstacle, Nanos length, std::string_view why) {
  room_.own.obstacle = obstacle;
  obstacleUntil_ = monotonicNow() + length;
  if (std::exchange(reported_, obstacle) != obstacle) {
    report(Severity::Warning, inMiB(totals_.movable), " of this job stay on ", room_.id().text(),
           ": ", why);
  }
}

}  // namespace tranche
