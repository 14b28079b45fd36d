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
  constexpr unsigned kLaunchesPerLook = 1024;
  static constinit thread_local unsigned launches = 0;
  if (++launches % kLaunchesPerLook == 0) {
    tenant.cards.forEach([](Card& card) { card.memory().correctIfOlderThan(250ms); });
  }
}

Context* contextToCharge(Tenant& tenant, CUstream stream) {
  return isCapturing(stream) ? nullptr : tenant.contexts.of(stream);
}

}  // namespace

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

}  // namespace tranche
