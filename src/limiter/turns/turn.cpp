#include "limiter/turns/turn.h"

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

/// A wake-up takes up to 100 us, which is 1% of a turn. So the next in line stays awake from just
/// before the card should come free until just after.
constexpr Nanos kAwakeBefore = 150us;
constexpr Nanos kAwakeAfter = 400us;

}  // namespace

void Turn::setState(State state, Nanos now) {
  Bid& bid = own_.bid;
  bid.since = bid.state == state ? bid.since : now;
  bid.state = state;
  bid.until = now + kLease;
  bid.aboutUntil = now + (bid.priority < kDefaultPriority ? Rota::kLongestAbout : kAbout);
}

void Turn::chargeOverrun(Nanos time) const {
  if (hasCompany()) {
    partyOf(seats_).page->virtualTime += Rota::toVirtual(time, outlook_.weight);
  }
}

void Turn::publish(const Board::Visit& visit, Nanos now) {
  if (isHeld() && now > chargedUntil_) {
    chargeOverrun(now - std::exchange(chargedUntil_, now));
  }
  const Seat& party = partyOf(seats_);
  Bid& bid = own_.bid;
  bid.party = tightestOf(seats_).control == Control::Enforce ? party.ledger->identity() : 0;
  bid.share = static_cast<uint8_t>(party.share);
  bid.priority = party.priority;
  bid.virtualTime = party.page->virtualTime;
  bid.virtualClock = party.page->virtualClock;
  visit.write(own_);
}

// Publishing comes first, so that of two that ask at once at least one sees the other.
void Turn::look(const Board::Visit& visit, Nanos now) {
  publish(visit, now);
  lookedAt_ = now;
  if (own_.bid.party == 0 || !board_.slot()) {
    outlook_ = {};
    return;
  }
  visit.read(slots_);
  const size_t slot = *board_.slot();
  while (slots_.size() <= slot) {
    slots_.push({});
  }
  Bid& bid = slots_[slot].bid = own_.bid;
  // A holder is judged as it will stand when its work is done.
  const int64_t queued =
      isHeld() && hasCompany()
          ? Rota::toVirtual(std::max(bid.busyUntil - chargedUntil_, 0ns), outlook_.weight)
          : 0;
  bid.virtualTime += queued;

  const bool hadCompany = hasCompany();
  outlook_ = rota_.survey(slots_, slot, now);
  LedgerCard& page = *partyOf(seats_).page;
  raiseTo(page.virtualTime, outlook_.virtualTime - queued);
  raiseTo(page.virtualClock,
          std::min(outlook_.virtualClock,
                   std::max(page.virtualTime.load(), outlook_.virtualClock - queued)));
  if (hasCompany() && !hadCompany) {
    // What was queued with nobody about was borrowed from nobody.
    chargedUntil_ = std::max(now, own_.bid.busyUntil);
  }
}

void Turn::hold(Nanos now) {
  setState(State::Holding, now);
  own_.bid.busyUntil = chargedUntil_ = now;
  endsAt_ = now + kLength;
  isYielding_ = false;
}

std::optional<Turn::Denial> Turn::request(Nanos now) {
  const Board::Visit visit = board_.visit();
  setState(State::Waiting, now);
  look(visit, now);
  if (!hasCompany() || (outlook_.holder == nullptr && !outlook_.isNextAhead)) {
    hold(now);
    publish(visit, now);
    return std::nullopt;
  }
  Denial denial{now + kRenewal, *board_.slot(), slots_[*board_.slot()].bell};
  if (outlook_.holder == nullptr) {
    visit.ring(*outlook_.next);
  } else if (const Nanos freeAt = outlook_.holder->busyUntil;
             !outlook_.isNextAhead && freeAt > now - kAwakeAfter) {
    denial.retryAt = std::min(denial.retryAt, freeAt - kAwakeBefore);
  }
  return denial;
}

void Turn::wait(const Denial& denial) const {
  const Nanos timeout = denial.retryAt - monotonicNow();
  timeout > 0ns ? board_.awaitRing(denial.slot, denial.bell, timeout)
                : static_cast<void>(sched_yield());
}

void Turn::seize(Nanos now) {
  if (!isHeld()) {
    hold(now);
    publish(board_.visit(), now);
  }
}

bool Turn::mayContinue(Nanos now, Nanos busyUntil) {
  own_.bid.busyUntil = busyUntil;
  const bool isOver = busyUntil >= endsAt_;
  if (!hasCompany() || isYielding_ || !(isOver || mustBeBrief())) {
    return !hasCompany() || !isYielding_;
  }
  const Board::Visit visit = board_.visit();
  setState(State::Holding, now);
  // A whole turn is no short burst.
  own_.bid.lightUntil = isOver ? 0ns : own_.bid.lightUntil;
  look(visit, now);
  isYielding_ = hasCompany() && (isOver ? outlook_.isNextAhead : outlook_.isNextPressing);
  if (isYielding_) {
    visit.ring(*outlook_.next);
  } else if (isOver) {
    // Nobody has a better claim just now, but somebody soon may.
    endsAt_ = busyUntil + kLength / 4;
  }
  return !isYielding_;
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
  if (outlook_.next) {
    visit.ring(*outlook_.next);
  }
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
