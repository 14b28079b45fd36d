// Runs jobs through the limiter's own Gate, on a virtual card and a virtual clock. The results show
// what the rules do on this model. They are not a GPU's figures.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "policy/virtual_card.h"
#include "state/limits.h"

namespace tranche::test {

/// What a job can do.
class Program {
 public:
  virtual ~Program() = default;

  /// Launches of one `function` look the same to the limiter, whatever their length.
  virtual void launch(Nanos length, uint64_t function) = 0;
  virtual void synchronise() = 0;
  /// Records an event, and returns its number.
  virtual size_t mark() = 0;
  virtual void await(size_t mark) = 0;
  /// Waits for the work before it, unless the host's memory is pinned.
  virtual void copyToHost(bool isPinned) = 0;
  virtual void think(Nanos time) = 0;
  /// Since the start of the run.
  virtual Nanos elapsed() const = 0;
  virtual Nanos randomBetween(Nanos low, Nanos high) = 0;
};

/// One step of a job, which is repeated.
using Load = std::function<void(Program&)>;

struct Job {
  Load load;
  /// Empty means no limiter.
  std::optional<Limits> limits = Limits{};
  /// If set, the job is another process of the tenant of the job before it.
  bool isSibling = false;
};

struct Conditions {
  /// The figures are those of this stretch of the run.
  Nanos from = 400ms;
  Nanos to = 1400ms;
  int hogsPerCore = 0;
  VirtualCard::Model card{};
  /// Called every 10 ms with the virtual time.
  std::function<void(Nanos now)> meanwhile{};
};

struct Outcome {
  /// Percent of the card's time: what its kernels really took, and what its tenant was charged.
  double time;
  double charged;
  /// Percent of its speed alone with no limiter.
  double speed;
  /// Events recorded a second, which is where most of the limiter's cost to the host lies.
  double events;
};

std::vector<Outcome> run(const std::vector<Job>& jobs, const Conditions& conditions = {});

}  // namespace tranche::test
