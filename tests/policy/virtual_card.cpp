#include "policy/virtual_card.h"

#include <algorithm>

namespace tranche::test {
namespace {

/// On an H200, events around a queued kernel of PyTorch's are 3 us further apart than it is long.
void delayKernelBehindEvent(VirtualCard::Stream& stream, Nanos firedAt) {
  constexpr Nanos kExtra = 850ns;
  if (!stream.ops.empty() && stream.ops.front().event == nullptr &&
      stream.ops.front().submittedAt <= firedAt) {
    stream.ops.front().delay += kExtra;
    stream.queuedWork += kExtra;
  }
}

}  // namespace

void VirtualCard::submit(Stream& stream, Op op) {
  op.delay = op.event == nullptr ? 900ns : 1250ns;
  stream.queuedWork += op.delay + op.left;
  stream.ops.push_back(op);
}

VirtualCard::Stream& VirtualCard::addStream(bool isMpsClient) {
  const size_t context = isMpsClient && mpsContext_ ? *mpsContext_ : contexts_.size();
  mpsContext_ = isMpsClient ? context : mpsContext_;
  contexts_.resize(std::max(contexts_.size(), context + 1));
  return *contexts_[context].emplace_back(&streams_.emplace_back());
}

bool VirtualCard::isReady(const Stream& stream) const {
  return !stream.ops.empty() && stream.ops.front().submittedAt <= time_;
}

bool VirtualCard::isReady(size_t context) const {
  return std::ranges::any_of(contexts_[context],
                             [&](const Stream* stream) { return isReady(*stream); });
}

/// Up to the first change in any of its streams.
void VirtualCard::run(const Context& context, Nanos until) {
  for (const Stream* stream : context) {
    if (!stream->ops.empty()) {
      const Op& op = stream->ops.front();
      until = std::min(until, isReady(*stream) ? time_ + op.delay + op.left : op.submittedAt);
    }
  }
  for (Stream* stream : context) {
    if (isReady(*stream)) {
      run(*stream, until);
    }
  }
  time_ = until;
}

void VirtualCard::run(Stream& stream, Nanos until) const {
  Op& op = stream.ops.front();
  const Nanos delayed = std::min(op.delay, until - time_);
  const Nanos ran = std::min(op.left, until - time_ - delayed);
  op.delay -= delayed;
  op.left -= ran;
  stream.kernelTime += ran;
  stream.queuedWork -= delayed + ran;
  if (op.delay + op.left == 0ns) {
    Event* event = op.event;
    stream.ops.pop_front();
    if (event != nullptr) {
      event->firedAt = until;
      delayKernelBehindEvent(stream, until);
    }
  }
}

void VirtualCard::advance(Nanos now) {
  while (time_ < now) {
    if (isReady(resident_) && time_ < sliceEnd_) {
      run(contexts_[resident_], std::min(now, sliceEnd_));
      continue;
    }
    size_t steps = 1;
    while (steps <= contexts_.size() && !isReady((resident_ + steps) % contexts_.size())) {
      ++steps;
    }
    if (steps > contexts_.size()) {
      time_ = now;
      for (const Stream& stream : streams_) {
        time_ = stream.ops.empty() ? time_ : std::min(time_, stream.ops.front().submittedAt);
      }
      sliceEnd_ = time_;
      continue;
    }
    if (steps < contexts_.size()) {
      time_ += model_.contextSwitch + (isReady(resident_) ? model_.preemption : 0ns);
      resident_ = (resident_ + steps) % contexts_.size();
    }
    sliceEnd_ = time_ + model_.slice;
  }
}

}  // namespace tranche::test
