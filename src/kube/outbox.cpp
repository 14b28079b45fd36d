#include "kube/outbox.h"

#include <spdlog/spdlog.h>

#include "kube/backoff.h"

namespace tranche::kube {
namespace {

constexpr size_t kMostEvents = 1000;
constexpr int kMostTries = 8;
constexpr Millis kGap = 5ms;
constexpr Millis kTrickleGap = 200ms;

}  // namespace

Outbox::Outbox(Transport& api)
    : api_(api), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Outbox::post(Rank rank, Call call, OnFailure onFailure) {
  const std::lock_guard lock(mutex_);
  std::deque<Letter>& queue = queues_[static_cast<size_t>(rank)];
  if (rank != Rank::Chore && queue.size() == kMostEvents) {
    if (queue.front().onFailure) {
      queue.front().onFailure({});
    }
    queue.pop_front();
  }
  queue.push_back({std::move(call), std::move(onFailure)});
  posted_.notify_one();
}

void Outbox::giveWay() {
  const std::lock_guard lock(mutex_);
  tricklesUntil_ = Clock::now() + kTrickleGap;
}

void Outbox::run(const std::stop_token& stop) {
  const auto firstWaiting = [&] {
    return std::ranges::find_if_not(queues_, &std::deque<Letter>::empty);
  };
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested() &&
         posted_.wait(lock, stop, [&] { return firstWaiting() != queues_.end(); })) {
    auto [call, onFailure] = std::move(firstWaiting()->front());
    firstWaiting()->pop_front();
    const Millis gap = Clock::now() < tricklesUntil_ ? kTrickleGap : kGap;
    lock.unlock();

    call.stop = stop;
    Backoff backoff;
    Reply reply = api_.send(call);
    for (int tries = 1;
         tries < kMostTries && reply.isWorthRetrying() && backoff.wait(stop, reply.retryAfter);
         ++tries) {
      reply = api_.send(call);
    }
    // The object is gone, or an earlier try got through.
    const bool isMoot = reply.status == 404 || reply.status == 409;
    const bool hasFailed = !reply.isOk() && !isMoot;
    if (hasFailed && onFailure) {
      onFailure(reply);
    }
    if (pause(gap, stop) && hasFailed) {
      spdlog::warn("{} {}: {}", call.method, call.path, reply.problem());
    }
    lock.lock();
  }
}

}  // namespace tranche::kube
