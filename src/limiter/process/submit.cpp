#include "limiter/process/submit.h"

namespace tranche {
namespace {

/// A job that only launches still takes memory, by routes that we may not know.
void correctNowAndThen(ProcessState& process) {
  process.cards.forEach([](Card& card) { card.memory().correctIfDue(); });
}

Context* contextToCharge(ProcessState& process, CUstream stream) {
  return isCapturing(stream) ? nullptr : process.contexts.of(stream);
}

Context* currentIfGated(ProcessState& process) {
  return process.cards.areGated() ? process.contexts.current() : nullptr;
}

LaunchCache::Entry cacheEntryFor(ProcessState& process, CUstream stream, uint64_t work) {
  Context* context = process.contexts.of(stream);
  // A stream can join a capture with no call that names it.
  if (context == nullptr || Captures::isAnyOpen()) {
    return {};
  }
  return context->card->gate().cacheEntryFor({context->clock, stream}, work);
}

}  // namespace

CUresult launchKernel(ProcessState& process, const KernelLaunch& kernel, CUstream stream,
                      DriverCall call) {
  CUfunction function = kernel.function;
  Gate::Work work{0, kernel};
  if (launchesUntilLook <= 0) {
    work.represents = launchesUntilLook = kLaunchesPerLook;
  }
  auto launch = [&] {
    work.key = workKey(function, kernel.threads, process.code.tagOf(function));
    return passGate(process, stream, work, call);
  };
  const uint64_t place = placeOf(stream);
  const LaunchCache::Key key = LaunchCache::keyOf(function, kernel.threads, place);
  if (process.code.isProven(function, place)) {
    correctNowAndThen(process);
    const CUresult status = launch();
    LaunchCache::grant(key, cacheEntryFor(process, stream, work.key));
    return status;
  }
  if (process.images.isEvicted(function)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  Context* context = contextToCharge(process, stream);
  if (context == nullptr) {
    return call();
  }
  const CUresult status = process.code.launch(*context, kernel, launch);
  if (status == CUDA_SUCCESS) {
    process.code.prove(function, place);
  }
  return status;
}

CUresult cacheTransfer(ProcessState& process, const void* kind, uint64_t bytes, CUstream stream,
                       FunctionRef<CUresult()> submit) {
  const LaunchCache::Key key = LaunchCache::keyOf(kind, bytes, placeOf(stream));
  const CUresult status = submit();
  // The memory of a process that swaps must be brought back first.
  if (status == CUDA_SUCCESS && !process.swap.isOn) {
    LaunchCache::grant(key, cacheEntryFor(process, stream, workKey(kind, bytes)));
  }
  return status;
}

CUresult useGraph(ProcessState& process, CUgraphExec exec, GraphUse use, CUstream stream,
                  DriverCall call) {
  auto launch = [&] {
    return use == GraphUse::Upload ? call() : passGate(process, stream, {workKey(exec, 0)}, call);
  };
  const uint64_t place = placeOf(stream);
  if (process.code.isProven(exec, place)) {
    correctNowAndThen(process);
    return launch();
  }
  Context* context = contextToCharge(process, stream);
  if (context == nullptr) {
    return call();
  }
  bool isSettled = false;
  const CUresult status = process.graphs.launch(*context, exec, stream, launch, isSettled);
  if (status == CUDA_SUCCESS && isSettled) {
    process.code.prove(exec, place);
  }
  return status;
}

CUresult awaitWork(ProcessState& process, const Gate::Awaited& awaited, DriverCall call) {
  Context* context = currentIfGated(process);
  return context == nullptr ? call() : context->card->gate().await(context->clock, awaited, call);
}

CUresult copyWithHost(ProcessState& process, CUstream stream, DriverCall call,
                      const Gate::Awaited& awaited) {
  return awaitWork(process, awaited, [&] {
    Interruptions::note(stream);
    return call();
  });
}

CUresult interruptStream(ProcessState& process, CUstream stream, DriverCall call) {
  if (Context* context = currentIfGated(process)) {
    const LaunchCache::Key key = interruptionKey(stream);
    Gate& gate = context->card->gate();
    gate.closeBeforeWait(context->clock);
    // Where no limit hangs on the timings, the batch may as well stay open.
    if (gate.isOnlyReported() && !isDefaultStream(stream) && !process.swap.isOn &&
        !Captures::isAnyOpen()) {
      LaunchCache::grant(key, {.kind = LaunchCache::Entry::Kind::Unmetered});
    }
  }
  Interruptions::note(stream);
  return call();
}

}  // namespace tranche
