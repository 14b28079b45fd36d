#pragma once

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

#include "base/clock.h"
#include "base/keep_errno.h"

namespace tranche {

/// Gives the calling thread the shortest time slice for the scope, so that it wakes promptly.
///
/// Since Linux 6.12 a thread that wakes waits for the running one to finish its slice, unless its
/// own is shorter. This needs no privilege, and earns the thread no more CPU time.
class ShortSlice {
 public:
  static constexpr Nanos kShortest = 100us;

  /// The kernel's sched_attr, which glibc has only since 2.41.
  struct Attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    Nanos slice, deadline, period;
  };

  explicit ShortSlice(bool isWanted) : usual_(isWanted ? exchange(kShortest) : 0ns) {}
  ShortSlice(const ShortSlice&) = delete;
  ShortSlice& operator=(const ShortSlice&) = delete;
  ~ShortSlice() {
    if (usual_ != 0ns) {
      exchange(usual_);
    }
  }

 private:
  /// Returns the slice that the thread had, or zero if it cannot be changed.
  static Nanos exchange(Nanos slice) {
    const KeepErrno keep;
    Attributes attributes{};
    syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0);
    const Nanos before = std::exchange(attributes.slice, slice);
    const bool isChanged = before != 0ns && attributes.policy == SCHED_OTHER &&
                           syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
    return isChanged ? before : 0ns;
  }

  const Nanos usual_;
};

}  // namespace tranche
