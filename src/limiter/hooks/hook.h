// TRANCHE_HOOK(name, handler) exports `name`. Where limits apply, a call goes to
// handler(call, arguments...); otherwise straight to the driver. TRANCHE_HOOK_UNLESS(name, handler,
// isPlain) also sends a call straight there if isPlain(arguments...).
#pragma once

#include <tuple>

#include "abi/export.h"
#include "limiter/process/process_state.h"
#include "limiter/swap/pass.h"

namespace tranche {

/// A hooked call on its way to the driver.
struct Call {
  ProcessState& process;
  DriverCall proceed;
  CUstream defaultStream;
  /// For a handler that makes another call in place of `proceed`.
  Pass& pass;

  /// A handle that means the same stream in any other call.
  CUstream stream(CUstream given = nullptr) const {
    return given == nullptr ? defaultStream : given;
  }
};

/// The stream among a call's arguments; a call with none uses the default one.
template <typename... Args>
CUstream streamIn(const Call& call, Args... arguments) {
  if constexpr ((std::is_same_v<Args, CUstream> || ...)) {
    return call.stream(std::get<CUstream>(std::tuple(arguments...)));
  } else {
    return call.stream();
  }
}

/// For a handler that changes the call's arguments.
inline const CudaTable& realDriver() {
  return *boundLibrary<CudaTable>();
}

template <typename Hook, typename Signature>
struct Thunk;

template <typename Hook, typename... Args>
struct Thunk<Hook, CUresult(Args...)> {
  static CUstream defaultStream() {
    return Hook::kIsPerThread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }

  [[gnu::noinline]] static CUresult enter(Args... args) {
    const auto* driver = findLibrary<CudaTable>();
    if (driver == nullptr || !(driver->*Hook::kOriginal)) {
      return callStub<CudaTable>(Hook::kName, args...);
    }
    auto original = [&] { return (driver->*Hook::kOriginal)(args...); };
    // A signal handler has interrupted us, as a rule to call exit. That lock will not come free.
    if (Lock::isAnyHeld()) {
      return original();
    }
    ProcessState& process = ProcessState::get();
    if (process.state != ProcessState::State::Limited) {
      return process.state == ProcessState::State::Broken ? CUDA_ERROR_NOT_PERMITTED : original();
    }
    Pass pass(process.swap);
    auto proceed = [&] { return pass.run(original); };
    const CUresult status = pass.begin(Hook::kReach);
    return status == CUDA_SUCCESS
               ? Hook::handle(Call{process, proceed, defaultStream(), pass}, args...)
               : status;
  }

  /// `IsPlain` must be false until the driver has been found.
  template <auto IsPlain>
  static CUresult enterUnless(Args... args) {
    return IsPlain(args...) ? (realDriver().*Hook::kOriginal)(args...) : enter(args...);
  }
};

}  // namespace tranche

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TRANCHE_DEFINE_HOOK(name, handler)                                                  \
  namespace {                                                                               \
  struct Hook_##name {                                                                      \
    static constexpr const char* kName = #name;                                             \
    static constexpr auto kOriginal = &CudaTable::name;                                     \
    static constexpr bool kIsPerThread = usesPerThreadStream(#name);                        \
    static constexpr Reach kReach = reachOf(#name);                                         \
    static CUresult handle(const Call& call, auto... args) { return handler(call, args...); } \
  };                                                                                        \
  }

#define TRANCHE_HOOK(name, handler)  \
  TRANCHE_DEFINE_HOOK(name, handler) \
  TRANCHE_EXPORT(name, (&Thunk<Hook_##name, decltype(::name)>::enter))
#define TRANCHE_HOOK_UNLESS(name, handler, isPlain) \
  TRANCHE_DEFINE_HOOK(name, handler)                \
  TRANCHE_EXPORT(name, (&Thunk<Hook_##name, decltype(::name)>::enterUnless<isPlain>))
#define TRANCHE_HOOK_PTSZ(name, handler) TRANCHE_HOOK(name, handler); TRANCHE_HOOK(name##_ptsz, handler)
#define TRANCHE_HOOK_PTDS(name, handler) TRANCHE_HOOK(name, handler); TRANCHE_HOOK(name##_ptds, handler)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
