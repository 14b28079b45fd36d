#include "limiter/process/context_life.h"

#include "limiter/log.h"
#include "limiter/memory/estimates.h"
#include "limiter/swap/pass.h"

namespace tranche {
namespace {

constexpr std::string_view kContext = "a CUDA context";

bool isPrimaryActive(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  return cuda().cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

void bury(ProcessState& process, Context& context) {
  CardMemory& memory = context.memory();
  process.swap.ranges.forget(context.handle);
  process.allocations.forget(context);
  process.images.forget(context);
  process.code.forgetLaunches();
  process.contexts.remove(context);
  memory.pools().noteTrim();
  memory.pools().forgetCurrent();
}

/// Makes a call that may end `context`. Our events go with it, so the meter lets go of them first.
CUresult end(ProcessState& process, Context* context, DriverCall call,
             FunctionRef<bool()> hasEnded) {
  if (context == nullptr) {
    return call();
  }
  CardMemory& memory = context->memory();
  // The program's own handles outlive the context, and none may be left to bring them back in.
  Pass pass(process.swap);
  if (process.swap.isOn && !process.swap.isStopped && process.swap.pieces.hasProgramsOwn()) {
    pass.begin(Reach::Memory);
  }
  process.swap.contexts.remove(context->handle);
  process.swap.pieces.unpin(context->handle);
  context->card->gate().abandon(context->clock);
  process.pendingFrees.forget(context->handle.load());
  Claim change = memory.change();
  const CUresult status = call();
  if (status == CUDA_SUCCESS && hasEnded()) {
    bury(process, *context);
  } else {
    process.swap.contexts.add(context->handle, memory.account());
  }
  change.settle({});
  memory.correct();
  return status;
}

CUresult start(ProcessState& process, Card& card, const CUcontext* made, DriverCall call,
               FunctionRef<void()> undo) {
  if (const Result<> arrived = card.arrive(); !arrived) {
    report(Severity::Error, arrived.error().message());
    return CUDA_ERROR_NOT_PERMITTED;
  }
  const std::optional<MpsClient>& mps = process.chain.mps();
  if (mps) {
    mps->exportSettings();
  }
  CardMemory& memory = card.memory();
  const Charge footprint = contextFootprint(memory.residentThreads());
  Claim claim = memory.claim(footprint.total(), 0, kContext);
  const CUresult status = claim ? card.nvmlWarmUp().during(call) : CUDA_ERROR_OUT_OF_MEMORY;
  if (status != CUDA_SUCCESS) {
    return mps ? mps->explain(status) : status;
  }
  process.contexts.add(*made, card, footprint);
  claim.settle({});
  auto measure = [&] {
    memory.findOwnFigure(*made);
    return CUDA_SUCCESS;
  };
  return memory.take({kContext, 0, measure, undo});
}

/// The primary context, even if it was made by a route that we do not hook.
Context* activePrimary(ProcessState& process, CUdevice device) {
  Card* card = process.cards.find(device);
  Context* primary = card == nullptr ? nullptr : process.contexts.primaryOf(*card);
  CUcontext handle = nullptr;
  if (primary == nullptr && card != nullptr && isPrimaryActive(device) &&
      cuda().cuDevicePrimaryCtxRetain(&handle, device) == CUDA_SUCCESS) {
    primary = process.contexts.known(handle);
    cuda().cuDevicePrimaryCtxRelease_v2(device);
  }
  return primary;
}

CUresult releaseOwnRetain(ProcessState& process, CUdevice device) {
  return releasePrimary(process, device,
                        [&] { return cuda().cuDevicePrimaryCtxRelease_v2(device); });
}

}  // namespace

CUresult createContext(ProcessState& process, const CUcontext* made, CUdevice device,
                       DriverCall call) {
  Card* card = nullptr;
  if (const CUresult status = process.cards.require(device, card); status != CUDA_SUCCESS) {
    return status;
  }
  return start(process, *card, made, call, [&] {
    destroyContext(process, *made, [&] { return cuda().cuCtxDestroy_v2(*made); });
  });
}

CUresult destroyContext(ProcessState& process, CUcontext handle, DriverCall call) {
  return end(process, process.contexts.known(handle), call, [] { return true; });
}

CUresult retainPrimary(ProcessState& process, const CUcontext* made, CUdevice device,
                       DriverCall call) {
  Card* card = nullptr;
  if (const CUresult status = process.cards.require(device, card); status != CUDA_SUCCESS) {
    return status;
  }
  // Threads that start together must not reserve a context each. The wait has an end because the
  // other thread may need the loader's lock, which this one may hold.
  const TimedLock starting(card->primaryMutex(), 5s);
  const CUresult status = isPrimaryActive(device) ? call() : start(process, *card, made, call, [&] {
    releaseOwnRetain(process, device);
  });
  if (Context* context = status == CUDA_SUCCESS ? process.contexts.find(*made) : nullptr) {
    context->isPrimary = true;
    ++context->retains;
  }
  return status;
}

CUresult releasePrimary(ProcessState& process, CUdevice device, DriverCall call) {
  Context* primary = activePrimary(process, device);
  if (primary != nullptr && primary->retains-- > 1) {
    return call();
  }
  if (primary != nullptr) {
    primary->retains = 0;
  }
  return end(process, primary, call, [&] { return !isPrimaryActive(device); });
}

CUresult resetPrimary(ProcessState& process, CUdevice device, DriverCall call) {
  return end(process, activePrimary(process, device), call, [] { return true; });
}

// A green context is a part of the primary one, which it retains. Our own retain stands for that.
CUresult createGreenContext(ProcessState& process, const CUgreenCtx* made, CUdevice device,
                            DriverCall call) {
  CUcontext handle = nullptr;
  CUresult status = retainPrimary(process, &handle, device,
                                  [&] { return cuda().cuDevicePrimaryCtxRetain(&handle, device); });
  if (status != CUDA_SUCCESS) {
    return status;
  }
  Card& card = *process.cards.find(device);
  status = card.memory().take({kContext, 0, call, [&] { cuda().cuGreenCtxDestroy(*made); }});
  if (status == CUDA_SUCCESS && cuda().cuCtxFromGreenCtx(&handle, *made) == CUDA_SUCCESS) {
    process.contexts.add(handle, card, {}).isGreen = true;
  } else {
    releaseOwnRetain(process, device);
  }
  return status;
}

CUresult destroyGreenContext(ProcessState& process, CUgreenCtx green, DriverCall call) {
  CUcontext handle = nullptr;
  cuda().cuCtxFromGreenCtx(&handle, green);
  Context* context = process.contexts.known(handle);
  if (context == nullptr) {
    return call();
  }
  const CUdevice device = context->memory().device();
  const CUresult status = end(process, context, call, [] { return true; });
  if (status == CUDA_SUCCESS) {
    releaseOwnRetain(process, device);
  }
  return status;
}

CUresult createStream(Context* context, DriverCall call) {
  // The driver keeps a destroyed stream's memory for the next one.
  if (context == nullptr || context->streams++ < context->mostStreams) {
    return call();
  }
  Claim claim = context->memory().claim(kStreamBytes, 0, "a stream");
  const CUresult status = claim ? call() : CUDA_ERROR_OUT_OF_MEMORY;
  if (status != CUDA_SUCCESS) {
    --context->streams;
    return status;
  }
  ++context->mostStreams;
  context->estimated += kStreamBytes;
  claim.settle({.listed = kStreamBytes});
  return status;
}

CUresult destroyStream(ProcessState& process, CUstream stream, DriverCall call) {
  if (Context* context = stream == nullptr ? nullptr : process.contexts.of(stream)) {
    --context->streams;
    context->card->gate().forget({context->clock, stream});
    process.pendingFrees.forget(stream);
  }
  process.code.forgetProofs();
  process.contexts.forgetStreams();
  return call();
}

}  // namespace tranche
