// The path of all work to the card: first the memory that it may take, then the gate.
#pragma once

#include "limiter/captures.h"
#include "limiter/metering/interruptions.h"
#include "limiter/process/place.h"
#include "limiter/process/process_state.h"

namespace tranche {

/// Null if work on `stream`, which is not null, need not pass a gate.
inline Context* gatedContext(ProcessState& process, CUstream stream) {
  Context* context = process.cards.areGated() ? process.contexts.of(stream) : nullptr;
  const bool isGated =
      context != nullptr && context->card->gate().isMetering() && !Captures::include(stream);
  return isGated ? context : nullptr;
}

inline CUresult passGate(ProcessState& process, CUstream stream, const Gate::Work& work,
                         DriverCall call) {
  Context* context = gatedContext(process, stream);
  return context == nullptr ? call()
                            : context->card->gate().submit({context->clock, stream}, work, call);
}

/// One launch in this many goes the long way round, which is where NVML is read. It is a prime, so
/// that it falls on each launch of a loop in turn.
constexpr int64_t kLaunchesPerLook = 1021;
inline constinit thread_local int64_t launchesUntilLook = kLaunchesPerLook;

CUresult launchKernel(ProcessState& process, const KernelLaunch& kernel, CUstream stream,
                      DriverCall call);

/// Has `submit` pass a memset or a copy through the gate, and remembers what the next such needs.
/// `kind` stands for those that cost the same for each byte.
CUresult cacheTransfer(ProcessState& process, const void* kind, uint64_t bytes, CUstream stream,
                       FunctionRef<CUresult()> submit);
/// Whether such a transfer needs nothing but the driver. It has then been counted.
inline bool admitTransfer(const void* kind, uint64_t bytes, CUstream stream) {
  return LaunchCache::admit(LaunchCache::keyOf(kind, bytes, placeOf(stream, presumedContext())));
}

enum class GraphUse { Upload, Launch };
CUresult useGraph(ProcessState& process, CUgraphExec exec, GraphUse use, CUstream stream,
                  DriverCall call);

/// Makes a call that may wait for work in flight. See Gate::await.
CUresult awaitWork(ProcessState& process, const Gate::Awaited& awaited, DriverCall call);
/// Makes a call that copies to or from the host in `stream`, and may wait for that.
CUresult copyWithHost(ProcessState& process, CUstream stream, DriverCall call,
                      const Gate::Awaited& awaited = {});
/// Makes a call that has `stream` wait, and returns at once.
CUresult interruptStream(ProcessState& process, CUstream stream, DriverCall call);

/// No launch has a null function.
inline LaunchCache::Key interruptionKey(CUstream stream) {
  return LaunchCache::keyOf(nullptr, UINT64_MAX, bitsOf(stream));
}

/// Whether such a call needs nothing but the driver. It has then been counted. JAX makes more of
/// them than launches.
inline bool admitInterruption(CUstream stream) {
  const bool isAdmitted = LaunchCache::admit(interruptionKey(stream));
  if (isAdmitted) {
    Interruptions::note(stream);
  }
  return isAdmitted;
}

}  // namespace tranche
