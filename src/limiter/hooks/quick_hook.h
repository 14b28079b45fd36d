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

  static CUresult enter(Args... args) {
    CUcontext context = LaunchCache::soleContext().load(std::memory_order_relaxed);
    return context == nullptr && isDefaultStream(streamOf(Describe(args...)))
               ? enterInCurrentContext(args...)
               : proceed(context, args...);
  }

 private:
  static CUstream streamOf(const Launch& launch) {
    return launch.stream == nullptr ? Plain::defaultStream() : launch.stream;
  }

  /// Apart, since it makes a call and so must save the arguments.
  [[gnu::noinline]] static CUresult enterInCurrentContext(Args... args) {
    return proceed(currentContext(), args...);
  }

  [[gnu::always_inline]] static CUresult proceed(CUcontext context, Args... args) {
    const Launch launch = Describe(args...);
    const uint64_t place = placeOf(streamOf(launch), context);
    void* entry = LaunchCache::driverEntry(Number).load(std::memory_order_relaxed);
    if (entry != nullptr && admitAtOnce(launch.function, launch.threads, place)) [[likely]] {
      return reinterpret_cast<CUresult (*)(Args...)>(entry)(args...);
    }
    return enterSlowly(args...);
  }

  [[gnu::noinline]] static CUresult enterSlowly(Args... args) {
    const auto* driver = findLibrary<CudaTable>();
    if (driver != nullptr && LaunchCache::driverEntry(Number) == nullptr && !Lock::isAnyHeld()) {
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
