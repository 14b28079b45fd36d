#include "policy/virtual_card.h"

#include <algorithm>

namespace tranche::test {

void VirtualCard::submit(Stream& stream, Op op) {
  op.delay = op.event == nullptr ? 900ns : 1250ns;
  stream.queuedWork += op.delay + op.left;
  stream.ops.push_back(op);
}

bool VirtualCard::isReady(size_t stream) const {
  return !streams_[stream].ops.empty() && streams_[stream].ops.front().submittedAt <= time_;
}

void VirtualCard::run(Stream& stream, Nanos until) {
  Op& op = stream.ops.front();
  const Nanos delayed = std::min(op.delay, until - time_);
  const Nanos ran = std::min(op.left, until - time_ - delayed);
  op.delay -= delayed;
  op.left -= ran;
  stream.kernelTime += ran;
  stream.queuedWork -= delayed + ran;
  time_ += delayed + ran;
  if (op.delay + op.left == 0ns) {
    if (op.event != nullptr) {
      op.event->firedAt = time_;
    }
    stream.ops.pop_front();
  }
}

void VirtualCard::advance(Nanos now) {
  while (time_ < now) {
    if (isReady(resident_) && time_ < sliceEnd_) {
      run(streams_[resident_], std::min(now, sliceEnd_));
      continue;
    }
    size_t steps = 1;
    while (steps <= streams_.size() && !isReady((resident_ + steps) % streams_.size())) {
      ++steps;
    }
    if (steps > streams_.size()) {
      time_ = now;
      for (const Stream& stream : streams_) {
        time_ = stream.ops.empty() ? time_ : std::min(time_, stream.ops.front().submittedAt);
      }
      sliceEnd_ = time_;
      continue;
    }
    if (steps < streams_.size()) {
      time_ += model_.contextSwitch + (isReady(resident_) ? model_.preemption : 0ns);
      resident_ = (resident_ + steps) % streams_.size();
    }
    sliceEnd_ = time_ + model_.slice;
  }
}

}  // namespace tranche::test
