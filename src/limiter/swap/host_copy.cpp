#include "limiter/swap/host_copy.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/keep_errno.h"
#include "base/mutex.h"
#include "state/units.h"

namespace tranche {
namespace {

/// Writes to each page of a range. The kernel clears a page as it is first written, and on one
/// thread that takes seven times as long as the copy from the card.
class Prefaulter {
 public:
  Prefaulter(void* start, uint64_t bytes) : start_(static_cast<char*>(start)), bytes_(bytes) {}

  /// The calling thread does whatever no helper could be started for.
  void finish(PthreadCreate create) {
    constexpr uint64_t kMostThreads = 8;
    const uint64_t threads = std::min(bytes_ / kChunk, kMostThreads);
    for (uint64_t helper = 1; helper < threads; ++helper) {
      ++running_;
      running_ -= startQuietThread(create, *this) ? 0 : 1;
    }
    run();
    while (const uint32_t helpers = running_) {
      futexWait(running_, helpers, 1s);
    }
  }

  void run() {
    constexpr uint64_t kSmallestPage = 4 * kKiB;
    for (uint64_t chunk = 0; (chunk = next_.fetch_add(kChunk)) < bytes_;) {
      for (uint64_t page = chunk; page < std::min(chunk + kChunk, bytes_); page += kSmallestPage) {
        start_[page] = 0;
      }
    }
    // This object may be gone by the time of the wake, which only names its address.
    if (--running_ == 0) {
      futexWake(running_);
    }
  }

 private:
  static constexpr uint64_t kChunk = 8 * kMiB;

  volatile char* const start_;
  const uint64_t bytes_;
  std::atomic<uint64_t> next_{0};
  FutexWord running_{1};
};

}  // namespace

void* mapHostCopy(uint64_t bytes, PthreadCreate create) {
  const KeepErrno keep;
  void* copy = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) {
    return nullptr;
  }
  for (const int advice : {MADV_DONTFORK, MADV_DONTDUMP, MADV_HUGEPAGE}) {
    madvise(copy, bytes, advice);
  }
  // The driver would take these faults while it holds locks that the program's launches need.
  Prefaulter(copy, bytes).finish(create);
  return copy;
}

}  // namespace tranche
