#include "limiter/memory/nvml_warm_up.h"

#include <dlfcn.h>

#include "limiter/loader/next.h"
#include "limiter/loader/threads.h"
#include "limiter/memory/nvml_usage.h"

namespace tranche {

CUresult NvmlWarmUp::during(DriverCall call) {
  constexpr Nanos kLongestWait = 30s;
  if (!advance(Unused, Wanted)) {
    return call();
  }
  nvml_ = loadNvml();
  allocate_ = reinterpret_cast<decltype(allocate_)>(nextDlsym()(RTLD_DEFAULT, "malloc"));
  free_ = reinterpret_cast<decltype(free_)>(nextDlsym()(RTLD_DEFAULT, "free"));
  if (nvml_ != nullptr && allocate_ != nullptr && free_ != nullptr) {
    startQuietThread(findPthreadCreate(), *this);
  }
  const CUresult status = call();
  // The program may fork or exit next, so the thread must not be in NVML then, or enter it later.
  advance(Wanted, Over);
  for (const Nanos deadline = monotonicNow() + kLongestWait;
       state_ == InNvml && monotonicNow() < deadline;) {
    futexWait(state_, InNvml, 1s);
  }
  return status;
}

void NvmlWarmUp::run() {
  // The program may have called CUDA from a constructor or from its malloc, and so hold a lock that
  // NVML needs. Waiting for that inside NVML would deadlock, so this thread waits for it here.
  Dl_info unused{};
  dladdr(this, &unused);
  free_(allocate_(1));
  if (advance(Wanted, InNvml)) {
    if (nvml_->nvmlInit_v2() == NVML_SUCCESS) {
      openCard(*nvml_, id_);
    }
    state_ = Over;
    futexWake(state_);
  }
}

}  // namespace tranche
