#pragma once

#include <functional>
#include <numeric>
#include <vector>

#include "bench/lab.h"

namespace tranche::bench {

/// Workers that run on the card at the same time.
class Crowd {
 public:
  /// Seconds: for a busy worker, from the start to each round's end; for a server, each request's.
  using Times = std::vector<double>;

  /// Some kernels in a row, and a wait for them; then a rest, which varies by half either way.
  struct Requests {
    int kernels;
    Nanos length;
    Nanos rest;
  };

  explicit Crowd(Lab& lab) : lab_(lab) {}

  /// `load` is one of the busy loads.
  void addBusy(const Setting& setting, std::string_view load, Nanos delay = 0s);
  void addServer(const Setting& setting, const Requests& requests);

  /// Starts them together once all are ready. `meanwhile` is told when that is.
  std::vector<Times> run(Nanos duration, const std::function<void(Nanos start)>& meanwhile = {});

 private:
  Lab& lab_;
  std::vector<std::pair<std::unique_ptr<Child>, Nanos>> workers_;
};

inline double sum(const std::vector<double>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0);
}

/// A tenant's process that repeats one load.
struct Member {
  Setting setting;
  std::string_view load = "1ms";
  /// What it should get, where the caller checks that.
  unsigned share = 0;
};

/// Runs them together, and gives each one's speed as a percentage of its speed alone and bare.
std::vector<double> speedsOf(Lab& lab, const std::vector<Member>& members, Nanos duration,
                             const std::function<void(Nanos start)>& meanwhile = {});

/// The same jobs with no limiter.
std::vector<Member> withNoLimiter(std::vector<Member> members);

/// The throughput of a busy load as a percentage of `bareRate`, over the middle of a run of
/// `duration`: from its first quarter until the others may have stopped.
double percentDelivered(const Crowd::Times& ends, double bareRate, Nanos duration);

}  // namespace tranche::bench
