#pragma once

#include <functional>
#include <vector>

#include "cli/bench/lab.h"

namespace tranche::cli {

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

}  // namespace tranche::cli
