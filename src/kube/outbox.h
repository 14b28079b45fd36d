#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "kube/transport.h"

namespace tranche::kube {

/// Writes that nobody waits for. They go one at a time, and are tried again while the API server
/// is away.
class Outbox {
 public:
  /// In the order in which they are served. Only chores are never dropped.
  enum class Rank { Urgent, Warning, Chore, Notice };

  explicit Outbox(Transport& api);

  /// Takes the last reply, which is blank if the call was dropped unsent.
  using OnFailure = std::function<void(const Reply&)>;

  /// It is no failure if the object has gone or changed.
  void post(Rank rank, Call call, OnFailure onFailure = {});

  /// Slows to a trickle for a moment, to leave the API server to work that someone waits for.
  void giveWay();

  /// Returns once nothing more is being sent, or ever will be.
  void close() { thread_ = {}; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Letter {
    Call call;
    OnFailure onFailure;
  };

  void run(const std::stop_token& stop);

  Transport& api_;
  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::array<std::deque<Letter>, 4> queues_;
  Clock::time_point tricklesUntil_;
  std::jthread thread_;
};

}  // namespace tranche::kube
