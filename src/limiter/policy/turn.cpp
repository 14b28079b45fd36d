#include "limiter/policy/turn.h"

#include <sched.h>

namespace tranche {
namespace {

using State = Bid::State;

/// A claim is renewed this often, and lapses if the process misses a few renewals.
constexpr Nanos kRenewal = 10ms;
constexpr Nanos kLease = 4 * kRenewal;

/// How long after its last work a tenant is reckoned with. An urgent one may have few requests.
constexpr Nanos kAbout = 1s;
constexpr Nanos kLight = 500ms;

/// A wake-up can take 200 us. So the next in line stays awake from before the card should come free
/// until just after, and submits its work about as the holder's last launch ends.
constexpr Nanos kAwakeBefore = 300us;
constexpr Nanos kAwakeAfter = 400us;
constexpr Nanos kHeadStart = 30us;
/// Now and then the driver cuts the holder's launch for the newcomer's, and comes back to it in the
/// middle of that one's work. An urgent tenant would rather be a little late.
constexpr Nanos kUrgentHeadStart = -15us;

}  // namespace

void Turn::setState(State state, Nanos now) {
  Bid& bid = own_.bid;
  bid.since = bid.state == state ? bid.since : now;
  bid.state = state;
  bid.until = now + kLease;
  bid.aboutUntil = now + (isUrgent() ? FairQueue::kLongestAbout : kAbout);
}

// A holder is charged every few milliseconds. After a longer gap it was stopped, and held nothing.
void Turn::chargeOverrun(Nanos time) const {
  if (hasNeighbour()) {
    shareOwner(tenants_).page->virtualTime +=
        FairQueue::toVirtual(std::min(time, kLease), ranking_.weight);
  }
}

void Turn::publish(const Board::Visit& visit, Nanos now) {
  if (isHeld() && now > chargedUntil_) {
    chargeOverrun(now - std::exchange(chargedUntil_, now));
  }
  const TenantCard& party = shareOwner(tenants_);
  Bid& bid = own_.bid;
  bid.party = tightestOf(tenants_).control == Control::Enforce ? party.ledger->identity() : 0;
  bid.share = static_cast<uint8_t>(party.share);
  bid.priority = party.priority;
  bid.isBrief = mustKeepQueueShort() ? 1 : 0;
  bid.virtualTime = party.page->virtualTime;
  bid.virtualClock = party.page->virtualClock;
  visit.write(own_);
}

// Publishing comes first, so that of two that ask at once at least one sees the other.
void Turn::look(const Board::Visit& visit, Nanos now, Nanos busyUntil) {
  publish(visit, now);
  lookedAt_ = now;
  if (own_.bid.party == 0 || !board_.index()) {
    ranking_ = {};
    return;
  }
  visit.read(entries_);
  const size_t index = *board_.index();
  while (entries_.size() <= index) {
    entries_.push({});
  }
  Bid& bid = entries_[index].bid = own_.bid;
  // A holder is judged as it will stand when its work is done.
  const int64_t queued =
      isHeld() && hasNeighbour()
          ? FairQueue::toVirtual(std::max(busyUntil - chargedUntil_, 0ns), ranking_.weight)
          : 0;
  bid.virtualTime += queued;

  const bool hadNeighbour = hasNeighbour();
  ranking_ = fairQueue_.rank(entries_, index, now);
  LedgerCard& page = *shareOwner(tenants_).page;
  raiseTo(page.virtualTime, ranking_.virtualTime - queued);
  raiseTo(page.virtualClock,
          std::min(ranking_.virtualClock,
                   std::max(page.virtualTime.load(), ranking_.virtualClock - queued)));
  if (hasNeighbour() && !hadNeighbour) {
    // What was queued with nobody about was borrowed from nobody.
    chargedUntil_ = std::max(now, own_.bid.busyUntil);
  }
}

void Turn::hold(Nanos now, Nanos cost) {
  setState(State::Holding, now);
  own_.bid.busyUntil = now + cost;
  own_.bid.isYielding = 0;
  chargedUntil_ = now;
  endsAt_ = now + kLength;
  shareOwner(tenants_).page->heldAt = now.count();
}

std::optional<Turn::Denial> Turn::request(Nanos now, Nanos cost) {
  const Board::Visit visit = board_.visit();
  setState(State::Waiting, now);
  look(visit, now);
  const Bid* holder = ranking_.holder;
  const Nanos headStart = isUrgent() ? kUrgentHeadStart : kHeadStart;
  const bool isComingFree =
      holder == nullptr || (ranking_.isHolderLeaving && holder->busyUntil <= now + headStart);
  if (!hasNeighbour() || (isComingFree && !ranking_.isNextAhead)) {
    hold(now, cost);
    publish(visit, now);
    return std::nullopt;
  }
  Denial denial{now + kRenewal, *board_.index(), entries_[*board_.index()].bell};
  if (holder == nullptr) {
    ringNext(visit);
  } else if (!ranking_.isNextAhead && holder->busyUntil > now - kAwakeAfter) {
    denial.retryAt = std::min(denial.retryAt, holder->busyUntil - kAwakeBefore);
  }
  return denial;
}

void Turn::wait(const Denial& denial) const {
  const Nanos timeout = denial.retryAt - monotonicNow();
  timeout > 0ns ? board_.awaitRing(denial.index, denial.bell, timeout)
                : static_cast<void>(sched_yield());
}

void Turn::seize(Nanos now) {
  if (!isHeld()) {
    hold(now, 0ns);
    publish(board_.visit(), now);
  }
}

bool Turn::mayContinue(Nanos now, Nanos busyUntil, Nanos cost) {
  Bid& bid = own_.bid;
  if (hasNeighbour() && bid.isYielding != 0) {
    return false;
  }
  const bool isOver = busyUntil >= endsAt_;
  if (hasNeighbour() && (isOver || mustKeepQueueShort())) {
    const Board::Visit visit = board_.visit();
    setState(State::Holding, now);
    // A whole turn is no short burst.
    bid.lightUntil = isOver ? 0ns : bid.lightUntil;
    // Said before looking, so that a waiter whom we miss does not take the card for free.
    bid.busyUntil = busyUntil + cost;
    look(visit, now, busyUntil);
    const bool isSucceeded = ranking_.holder != nullptr && ranking_.holder->since > bid.since;
    if (hasNeighbour() &&
        (isSucceeded || (isOver ? ranking_.isNextAhead : ranking_.isNextPressing))) {
      bid.isYielding = 1;
      bid.busyUntil = busyUntil;
      publish(visit, now);
      ringNext(visit);
      return false;
    }
    // Nobody has a better claim just now, but somebody soon may.
    endsAt_ = isOver ? busyUntil + kLength / 4 : endsAt_;
  }
  bid.busyUntil = busyUntil + cost;
  return true;
}

void Turn::ringNext(const Board::Visit& visit) const {
  if (ranking_.next) {
    visit.ring(*ranking_.next);
  }
}

bool Turn::mayLinger(Nanos now) {
  if (!hasNeighbour() || own_.bid.isYielding != 0) {
    return false;
  }
  setState(State::Holding, now);
  // It may be back at any moment, so nobody is to take the card for free.
  own_.bid.busyUntil = now + 2 * kAwakeBefore;
  look(board_.visit(), now);
  return !ranking_.isNextAhead && ranking_.holder == nullptr;
}

void Turn::renew(Nanos now, Nanos busyUntil) {
  own_.bid.busyUntil = busyUntil;
  if (now - lookedAt_ >= kRenewal / 2) {
    setState(State::Holding, now);
    look(board_.visit(), now);
  }
}

void Turn::release(Nanos now, Reason reason) {
  if (own_.bid.state == State::Idle) {
    return;
  }
  const Board::Visit visit = board_.visit();
  if (isHeld()) {
    chargeOverrun(std::max(now - chargedUntil_, 0ns));
  }
  if (reason != Reason::Yielded) {
    own_.bid.lightUntil = reason == Reason::WentIdle ? now + kLight : 0ns;
  }
  // One that yields wants the card again, and the clock must not pass it by.
  setState(reason == Reason::Yielded ? State::Waiting : State::Idle, now);
  look(visit, now);
  ringNext(visit);
}

void Turn::report(const Report& report, Nanos now) {
  own_.report = report;
  publish(board_.visit(), now);
}

void Turn::leave(Nanos now) {
  release(now, Reason::Paused);
  board_.visit().erase();
}

}  // namespace tranche
