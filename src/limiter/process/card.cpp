#include "limiter/process/card.h"

#include <cxxabi.h>
#include <sys/prctl.h>

#include "base/process.h"
#include "limiter/loader/threads.h"
#include "limiter/log.h"
#include "limiter/swap/waiter.h"

namespace tranche {

Result<> Card::arrive() {
  if (hasArrived_) {
    return Done{};
  }
  if (const Result<> served = chain_.mps() ? chain_.mps()->confirm(memory_.device()) : Done{};
      !served) {
    return served;
  }
  startTime_ = startTimeOf("self").value_or(0);
  const bool canSwap = swap_.isOn && joinSwapBoard();
  const Board::Membership membership = gate_.report(report(), swap_.isOn);
  if (membership == Board::Membership::Full) {
    return Error(id().text(), " has ", kMaxEntries,
                 " processes, which is the most that tranche serves");
  }
  if (hasArrived_.exchange(true)) {
    return Done{};
  }
  if (membership == Board::Membership::Unusable) {
    tranche::report(Severity::Warning, "cannot use ", Quoted{gate_.boardPath()},
                    "; the limits hold, but this job's share is not guaranteed");
  }
  const PthreadCreate create = findPthreadCreate();
  if (startQuietThread(create, *this)) {
    // Registered after the driver's own handlers, this runs before them.
    abi::__cxa_atexit([](void* card) { static_cast<Card*>(card)->leave(); }, this, nullptr);
  } else {
    tranche::report(Severity::Warning,
                    "cannot start a thread; the limits hold, but cannot be changed");
  }
  if (!swap_.isOn) {
    awaitPromisedRoom(swap_, room_);
  } else if (!evictor_.start(create) || !canSwap) {
    tranche::report(Severity::Warning, "cannot start a thread, or cannot use the swap board in ",
                    Quoted{chain_.boardFolder()}, "; this job will not make way for others");
  }
  return Done{};
}

bool Card::joinSwapBoard() {
  const Lock lock(swap_.mutex);
  swap_.refresh(room_);
  return room_.publish();
}

void Card::leave() {
  // A forked child inherits the exit handler, and nothing else of the card.
  if (process_ == getpid()) {
    evictor_.stop();
    gate_.stop();
  }
}

void Card::refreshLimits() {
  chain_.refresh(id(), identity_.index,
                 [&](size_t level, const Limits& limits) { tenants_[level].setLimits(limits); });
}

Report Card::report() const {
  const TenantCard& tenant = tenants_.back();
  Limits limits = tightestOf(tenants_);
  limits.ceiling = chain_.mps() ? chain_.mps()->percent() : limits.ceiling;
  Report report{.tenant = tenant.ledger->identity(),
                .cap = limits.memory,
                .ownBytes = tenant.ledger->usedByOwnRow(*tenant.page),
                .exportedBytes = tenant.ledger->sharedHandles().bytesOn(*tenant.page),
                .refusals = tenant.page->refusals,
                .busy = Nanos(tenant.page->busy),
                .waited = Nanos(tenant.page->waited),
                .takenAt = monotonicNow(),
                .startTime = startTime_,
                .pid = static_cast<uint32_t>(process_),
                .uid = geteuid(),
                .priority = limits.priority,
                .share = static_cast<uint8_t>(std::min(limits.share, limits.ceiling)),
                .ceiling = static_cast<uint8_t>(limits.ceiling),
                .control = limits.control,
                .standing = chain_.standing()};
  std::ranges::copy(chain_.name(), report.name.begin());
  return report;
}

void Card::run() {
  // The default slack of 50 us would be added to every idle turn.
  prctl(PR_SET_TIMERSLACK, 1000);
  while (gate_.tendUntil(monotonicNow() + TenantChain::kRefreshInterval)) {
    refreshLimits();
    gate_.report(report(), swap_.isOn);
    if (swap_.isOn) {
      evictor_.standIn(gate_.hasRunCollectives());
    }
  }
  // The driver may be gone by now, so this thread must not end and run its destructors.
  for (;;) {
    sleepFor(1h);
  }
}

}  // namespace tranche
