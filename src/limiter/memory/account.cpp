#include "limiter/memory/account.h"

#include <algorithm>

#include "state/units.h"

namespace tranche {

uint64_t Account::row() const {
  const int64_t listed = static_cast<int64_t>(held_.listed) + drift_;
  return std::max<int64_t>(listed, 0) + held_.unlisted + reserved_;
}

void Account::publish() {
  ++version_;
  for (const Seat& seat : seats_) {
    seat.ledger->publish(*seat.page, row());
    if (seat.control.load(std::memory_order_relaxed) == Control::Observe) {
      notePeak(seat);
    }
  }
}

void Account::notePeak(const Seat& seat) const {
  auto used = [&] { return row() + seat.ledger->usedByOthers(*seat.page); };
  if (used() > seat.page->peakBytes) {
    seat.ledger->dropDeadRows();
    raiseTo(seat.page->peakBytes, used());
  }
}

uint64_t Account::cap() const {
  uint64_t cap = kNoCap;
  for (const Seat& seat : seats_) {
    cap = std::min<uint64_t>(cap, seat.cap);
  }
  return cap;
}

void Account::countRefusal() const {
  for (const Seat& seat : seats_) {
    ++seat.page->refusals;
  }
}

bool Account::fits(uint64_t row, uint64_t headroom) const {
  return std::ranges::all_of(seats_, [&](const Seat& seat) {
    return row + headroom <= minusOrZero(seat.cap, seat.ledger->usedByOthers(*seat.page));
  });
}

Account::Standing Account::standing() const {
  const Lock lock(mutex_);
  Standing tightest{kNoCap, 0};
  for (const Seat& seat : seats_) {
    const Standing standing{seat.cap, row() + seat.ledger->usedByOthers(*seat.page)};
    if (minusOrZero(standing.cap, standing.used) <= minusOrZero(tightest.cap, tightest.used)) {
      tightest = standing;
    }
  }
  return tightest;
}

uint64_t Account::room() const {
  const auto [cap, used] = standing();
  return minusOrZero(cap, used);
}

bool Account::isOverCap(uint64_t headroom) const {
  const Lock lock(mutex_);
  return !fits(row(), headroom);
}

bool Account::reserve(uint64_t bytes, uint64_t headroom) {
  const Lock lock(mutex_);
  // A hopeless request is never published, where it would turn a sibling's away.
  if (bytes != 0 && (bytes > kBeyondAnyCard || !fits(row() + bytes, headroom))) {
    return false;
  }
  reserved_ += bytes;
  publish();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (bytes != 0 && !fits(row(), headroom)) {
    reserved_ -= bytes;
    publish();
    return false;
  }
  ++changesUnderWay_;
  return true;
}

void Account::settle(uint64_t reserved, const Charge& taken) {
  const Lock lock(mutex_);
  --changesUnderWay_;
  reserved_ -= reserved;
  held_.listed += taken.listed;
  held_.unlisted += taken.unlisted;
  publish();
}

void Account::add(const Charge& charge) {
  const Lock lock(mutex_);
  held_.listed += charge.listed;
  held_.unlisted += charge.unlisted;
  publish();
}

void Account::remove(const Charge& charge) {
  const Lock lock(mutex_);
  held_.listed -= charge.listed;
  held_.unlisted -= charge.unlisted;
  publish();
}

void Account::removeUnconfirmed(uint64_t listed) {
  const Lock lock(mutex_);
  held_.listed -= listed;
  drift_ += hasFigure_ ? static_cast<int64_t>(listed) : 0;
  publish();
}

void Account::markExported(uint64_t bytes) {
  const Lock lock(mutex_);
  held_.listed -= bytes;
  exported_ += bytes;
  publish();
}

void Account::removeExported(uint64_t bytes) {
  const Lock lock(mutex_);
  exported_ -= bytes;
  publish();
}

std::optional<Account::Quiet> Account::quiet() const {
  const Lock lock(mutex_);
  return changesUnderWay_ == 0 ? std::optional(version_) : std::nullopt;
}

bool Account::correct(Quiet quiet, uint64_t figure, uint64_t inherited) {
  const Lock lock(mutex_);
  if (quiet != version_) {
    return false;
  }
  // NVML may or may not list exported memory, so that can explain an excess but never a lack.
  const auto excess = static_cast<int64_t>(figure - held_.listed);
  const int64_t unexplained =
      excess - std::clamp<int64_t>(excess, 0, static_cast<int64_t>(exported_));
  drift_ =
      unexplained - std::clamp<int64_t>(unexplained - drift_, 0, static_cast<int64_t>(inherited));
  hasFigure_ = true;
  publish();
  return true;
}

void Account::forgetDrift() {
  const Lock lock(mutex_);
  drift_ = 0;
  hasFigure_ = false;
  publish();
}

void Account::dropDeadRows() const {
  for (const Seat& seat : seats_) {
    seat.ledger->dropDeadRows();
  }
}

}  // namespace tranche
