#pragma once

#include "base/environment.h"
#include "base/mutex.h"
#include "limiter/call.h"
#include "state/visible_cards.h"

namespace tranche {

/// A privileged container has every card's device node, so CUDA is told which to look at. It reads
/// its variable in cuInit alone, and the program never sees ours.
class Visibility {
 public:
  explicit Visibility(const Grant& grant) : grant_(grant) {}

  CUresult whileNarrowed(DriverCall init) {
    if (!enter()) {
      return init();
    }
    const CUresult result = init();
    const Lock lock(mutex_);
    hasStarted_ |= result == CUDA_SUCCESS;
    if (--callers_ == 0) {
      withdrawVariable(entry_.cString());
    }
    return result;
  }

 private:
  bool enter() {
    const Lock lock(mutex_);
    if (!hasStarted_ && callers_++ == 0) {
      entry_ = visibleCards(grant_, findVariable(kVisibleVariable));
      exportVariable(entry_.cString());
    }
    return !hasStarted_;
  }

  /// A copy, since the original is read again by another thread. Its cards never change.
  const Grant grant_;
  Mutex mutex_;
  VisibleEntry entry_;
  unsigned callers_ = 0;
  bool hasStarted_ = false;
};

}  // namespace tranche
