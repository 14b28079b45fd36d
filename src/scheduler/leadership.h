#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "kube/transport.h"

namespace tranche::scheduler {

using kube::Millis;

/// The API server is told to give a Binding up after this.
constexpr Millis kBindingTimeout{3000};
/// A Binding that has not been made this long after it was sent never will be.
constexpr Millis kLandingTime{5000};

/// Says whether this replica may bind. It leads when its own kube-scheduler holds the Lease, the
/// last leader's Bindings have had time to land, and the cluster has been listed afresh after that.
class Leadership {
 public:
  struct Options {
    /// The Lease's path. With none, there must be no other replica.
    std::string lease;
    std::string host;
    Millis landingTime = kLandingTime;
    Millis interval{500};
  };

  struct Duties {
    /// Starts the new list. `isRebuilt` says whether it has ended.
    std::function<void()> rebuild;
    std::function<bool()> isRebuilt;
    std::function<void()> everyInterval;
  };

  using Term = uint64_t;

  Leadership(kube::Transport& api, Options options, Duties duties);

  /// Empty while it does not lead. No two stretches of leadership have the same number.
  std::optional<Term> term() const;
  std::optional<Term> awaitTerm(Millis timeout) const;

  /// Ends the term for good, and wakes those who wait for one.
  void resign();

 private:
  using Clock = std::chrono::steady_clock;

  void run(const std::stop_token& stop);
  void publish(bool leads, Clock::time_point until);

  kube::Transport& api_;
  Options options_;
  Duties duties_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Term term_ = 0;
  bool leads_ = false;
  bool hasResigned_ = false;
  Clock::time_point until_;
  std::jthread thread_;
};

}  // namespace tranche::scheduler
