// TRANCHE_QUICK_HOOK(name, handler, describe, number) is TRANCHE_HOOK for the calls that launch
// nearly all kernels. One that LaunchCache admits jumps to the driver, with its arguments where the
// program put them. describe(arguments...) gives a Launch, and `number` counts these hooks from
// zero.
#pragma once

#include "limiter/hooks/hook.h"
#include "limiter/process/submit.h"

namespace tranche {

struct Launch {
  CUfunction function;
  /// The size of the grid.
  uint64_t threads;
  CUstream stream;
};

template <typename Hook, auto Describe, size_t Number, typename Signature>
struct QuickThunk;

template <typename Hook, auto Describe, size_t Number, typename... Args>
struct QuickThunk<Hook, Describe, Number, CUresult(Args...)> {
  using Plain = Thunk<Hook, CUresult(Args...)>;

  /// The driver's launch leaves the processor's caches cold, so this spans few lines of code. A
  /// call would make it save its arguments.
  [[gnu::aligned(64)]] static CUresult enter(Args... args) {
    const Launch launch = Describe(args...);
    if (--launchesUntilLook > 0 && admit(launch, presumedPlaceOf(streamOf(launch)))) [[likely]] {
      return driverEntry()(args...);
    }
    return enterSlowly(args...);
  }

 private:
  static CUstream streamOf(const Launch& launch) {
    return launch.stream == nullptr ? Plain::defaultStream() : launch.stream;
  }

  static auto driverEntry() {
    return reinterpret_cast<CUresult (*)(Args...)>(
        LaunchCache::driverEntry(Number).load(std::memory_order_relaxed));
  }

  [[gnu::always_inline]] static bool admit(const Launch& launch, uint64_t place) {
    return driverEntry() != nullptr &&
           LaunchCache::admit(LaunchCache::keyOf(launch.function, launch.threads, place));
  }

  /// Looks again for a default stream, whose place may depend on the thread.
  [[gnu::noinline]] static CUresult enterSlowly(Args... args) {
    const Launch launch = Describe(args...);
    CUstream stream = streamOf(launch);
    if (launchesUntilLook > 0 && isDefaultStream(stream) &&
        admit(launch, placeOf(stream, presumedContext()))) {
      return driverEntry()(args...);
    }
    const auto* driver = findLibrary<CudaTable>();
    if (driver != nullptr && driverEntry() == nullptr && !Lock::isAnyHeld()) {
      LaunchCache::driverEntry(Number) = ProcessState::get().swap.isOn
                                             ? reinterpret_cast<void*>(launchInsideLatch)
                                             : (driver->*Hook::kOriginal).address();
    }
    return Plain::enter(args...);
  }

  /// Stands for the driver in a process that swaps, so that the others pay nothing for that.
  static CUresult launchInsideLatch(Args... args) {
    Pass pass(ProcessState::get().swap);
    const CUresult status = Lock::isAnyHeld() ? CUDA_SUCCESS : pass.begin(Reach::Memory);
    return status == CUDA_SUCCESS ? (realDriver().*Hook::kOriginal)(args...) : status;
  }
};

}  // namespace tranche

// clang-format off
#define TRANCHE_QUICK_HOOK(name, handler, describe, number) \
  TRANCHE_DEFINE_HOOK(name, handler)                        \
  TRANCHE_EXPORT(name, (&QuickThunk<Hook_##name, describe, number, decltype(::name)>::enter))
// clang-format on
