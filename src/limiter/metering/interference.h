#pragma once

#include "limiter/policy/environment.h"

namespace tranche {

/// Works out a process's own part of a time in which the driver also ran other processes.
///
/// Events cannot tell, so the process is charged what the same launches took when it was alone.
/// The load that the others publish gives a lower bound, which catches launches that have grown.
class Interference {
 public:
  /// How long the driver lets a process run while others have work.
  static constexpr Nanos kSlice = 2ms;

  struct Timing {
    /// What the batch would be charged if the process had been alone, and what the table expects.
    Nanos measured;
    Nanos expected;
    /// See Batch::backlog.
    Nanos backlog;
    /// Whether the stream ran dry inside the batch, and so had to wait for a new slice.
    bool waitedForSlice;
  };

  void noteInterleaved(Interleaved others, Nanos now);
  /// How many other processes are interleaved with ours, or would be if we did not exclude them.
  int processes() const { return others_.processes; }
  bool wasAlone(Nanos began, Nanos ended) const {
    return began >= aloneFrom_ && (!isShared() || ended <= aloneUntil_);
  }

  void noteAlone(const Timing& timing);
  /// Returns the time to charge for a batch that was not alone.
  Nanos ownPart(const Timing& timing, bool isHostBound);
  /// The least that a launch has run which began in a fresh slice, and outlasted it.
  Nanos leastOwnPart(Nanos took) const;

  bool isInDoubt() const { return isTooLow() || shared_.estimate > 1.1 * shared_.upperBound; }
  /// Whether the table was far off, launch by launch, when the process was last alone.
  bool isUnpredictable() const { return alone_.error > alone_.measured / 2; }
  /// How many times longer work now takes on the clock than on the card.
  double stretch() const { return isShared() ? stretch_ : 1; }

 private:
  /// Sums over recent batches, in nanoseconds.
  struct AloneSums {
    double measured = 0;
    double expected = 0;
    double error = 0;
  };
  struct SharedSums {
    double measured = 0;
    double estimate = 0;
    /// By the load that the neighbours publish.
    double lowerBound = 0;
    double upperBound = 0;
  };

  bool isShared() const { return others_.mayRun; }
  bool isTooLow() const;

  Interleaved others_;
  Nanos aloneFrom_{};
  Nanos aloneUntil_{};
  AloneSums alone_;
  SharedSums shared_;
  double stretch_ = 1;
  Nanos carried_{};
};

}  // namespace tranche
