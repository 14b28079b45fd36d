#include "limiter/process/card.h"

#include <cxxabi.h>
#include <sys/prctl.h>

#include "base/process.h"
#include "limiter/loader/threads.h"
#include "limiter/log.h"

namespace tranche {

Result<> Card::arrive() {
  if (hasArrived_) {
    return Done{};
  }
  startTime_ = startTimeOf("self").value_or(0);
  const Board::Seating seating = gate_.report(report());
  if (seating == Board::Seating::Full) {
    return Error(id().text(), " has ", kMaxSlots,
                 " processes, which is the most that tranche serves");
  }
  if (hasArrived_.exchange(true)) {
    return Done{};
  }
  if (seating == Board::Seating::Unusable) {
    tranche::report(Severity::Warning, "cannot use ", Quoted{gate_.boardPath()},
                    "; the limits hold, but this job's share is not guaranteed");
  }
  // Registered after the driver's own handlers, this runs before them.
  abi::__cxa_atexit([](void* card) { static_cast<Card*>(card)->leave(); }, this, nullptr);
  const PthreadCreate create = findPthreadCreate();
  if (create == nullptr || !startQuietThread(create, *this)) {
    tranche::report(Severity::Warning,
                    "cannot start a thread; the limits hold, but cannot be changed");
  }
  return Done{};
}

void Card::leave() {
  // A forked child inherits the exit handler, and nothing else of the card.
  if (process_ == getpid()) {
    gate_.stop();
  }
}

void Card::refreshLimits() {
  terms_.refresh(id(), identity_.index,
                 [&](size_t level, const Limits& limits) { seats_[level].setLimits(limits); });
}

Report Card::report() const {
  const Seat& seat = seats_.back();
  const Limits limits = tightestOf(seats_);
  Report report{.tenant = seat.ledger->identity(),
                .cap = limits.memory,
                .ownBytes = seat.ledger->usedByOwnRow(*seat.page),
                .exportedBytes = seat.ledger->exported(*seat.page),
                .refusals = seat.page->refusals,
                .busy = Nanos(seat.page->busy),
                .waited = Nanos(seat.page->waited),
                .takenAt = monotonicNow(),
                .startTime = startTime_,
                .pid = static_cast<uint32_t>(process_),
                .uid = geteuid(),
                .priority = limits.priority,
                .share = static_cast<uint8_t>(std::min(limits.share, limits.ceiling)),
                .ceiling = static_cast<uint8_t>(limits.ceiling),
                .control = limits.control};
  std::ranges::copy(terms_.name(), report.name.begin());
  return report;
}

void Card::run() {
  // The default slack of 50 us would be added to every idle turn.
  prctl(PR_SET_TIMERSLACK, 1000);
  while (gate_.tendUntil(monotonicNow() + Terms::kRefreshInterval)) {
    refreshLimits();
    gate_.report(report());
  }
  // The driver may be gone by now, so this thread must not end and run its destructors.
  for (;;) {
    sleepFor(1h);
  }
}

}  // namespace tranche
