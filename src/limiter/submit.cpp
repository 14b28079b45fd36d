#include "limiter/submit.h"

namespace tranche {
namespace {

/// Stands for the context that work on `stream` runs in, at the least cost.
const void* placeOf(CUstream stream) {
  if (!isDefaultStream(stream)) {
    return stream;
  }
  CUcontext context = nullptr;
  cuda().cuCtxGetCurrent(&context);
  return context;
}

/// A job that only launches still takes memory, by routes that we may not know.
void correctNowAndThen(Tenant& tenant) {
  tenant.cards.forEach([](Card& card) { card.memory().correctIfOlderThan(250ms); });
}

Context* contextToCharge(Tenant& tenant, CUstream stream) {
  return isCapturing(stream) ? nullptr : tenant.contexts.of(stream);
}

}  // namespace

bool admitAtOnce(Tenant& tenant, CUfunction function, uint64_t threads, CUstream stream) {
  // The long way round is where NVML is read.
  constexpr unsigned kLaunchesPerLook = 1024;
  static constinit thread_local unsigned launches = 0;
  if (++launches % kLaunchesPerLook == 0 || !tenant.code.isProven(function, placeOf(stream))) {
    return false;
  }
  Context* context = gatedContext(tenant, stream);
  return context == nullptr ||
         context->card->gate().tryJoin({context->clock, stream, tenant.streams},
                                       workKey(function, threads));
}

CUresult launchKernel(Tenant& tenant, CUfunction function, uint64_t threads, CUstream stream,
                      DriverCall call) {
  auto launch = [&] { return passGate(tenant, stream, workKey(function, threads), call); };
  const void* place = placeOf(stream);
  if (tenant.code.isProven(function, place)) {
    correctNowAndThen(tenant);
    return launch();
  }
  Context* context = contextToCharge(tenant, stream);
  if (context == nullptr) {
    return call();
  }
  const CUresult status = tenant.code.launch(*context, function, launch);
  if (status == CUDA_SUCCESS) {
    tenant.code.prove(function, place);
  }
  return status;
}

CUresult useGraph(Tenant& tenant, CUgraphExec exec, GraphUse use, CUstream stream,
                  DriverCall call) {
  auto launch = [&] {
    return use == GraphUse::Upload ? call() : passGate(tenant, stream, workKey(exec, 0), call);
  };
  const void* place = placeOf(stream);
  if (tenant.code.isProven(exec, place)) {
    correctNowAndThen(tenant);
    return launch();
  }
  Context* context = contextToCharge(tenant, stream);
  if (context == nullptr) {
    return call();
  }
  bool isSettled = false;
  const CUresult status = tenant.graphs.launch(*context, exec, launch, isSettled);
  if (status == CUDA_SUCCESS && isSettled) {
    tenant.code.prove(exec, place);
  }
  return status;
}

CUresult awaitWork(Tenant& tenant, DriverCall call) {
  Context* context = tenant.cards.areGated() ? tenant.contexts.current() : nullptr;
  return context == nullptr ? call()
                            : context->card->gate().await(context->clock, tenant.streams, call);
}

CUresult interruptStream(Tenant& tenant, CUstream stream, DriverCall call) {
  return awaitWork(tenant, [&] {
    tenant.streams.interrupt(stream);
    return call();
  });
}

}  // namespace tranche
