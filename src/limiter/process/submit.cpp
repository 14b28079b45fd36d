#include "limiter/process/submit.h"

namespace tranche {
namespace {

/// A job that only launches still takes memory, by routes that we may not know.
void correctNowAndThen(Tenant& tenant) {
  tenant.cards.forEach([](Card& card) { card.memory().correctIfOlderThan(250ms); });
}

Context* contextToCharge(Tenant& tenant, CUstream stream) {
  return isCapturing(stream) ? nullptr : tenant.contexts.of(stream);
}

Passes::Pass passFor(Tenant& tenant, CUstream stream, uint64_t work) {
  Context* context = tenant.contexts.of(stream);
  // A stream can join a capture with no call that names it.
  if (context == nullptr || tenant.streams.isAnyCaptured()) {
    return {};
  }
  return context->card->gate().passFor({context->clock, stream, tenant.streams}, work);
}

}  // namespace

CUresult launchKernel(Tenant& tenant, CUfunction function, uint64_t threads, CUstream stream,
                      DriverCall call) {
  Gate::Work work{workKey(function, threads), function};
  if (launchesUntilLook <= 0) {
    work.represents = launchesUntilLook = kLaunchesPerLook;
  }
  auto launch = [&] { return passGate(tenant, stream, work, call); };
  const uint64_t place = placeOf(stream);
  const Passes::Key key = Passes::keyOf(function, threads, place);
  if (tenant.code.isProven(function, place)) {
    correctNowAndThen(tenant);
    const CUresult status = launch();
    Passes::grant(key, passFor(tenant, stream, work.key));
    return status;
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
    return use == GraphUse::Upload ? call() : passGate(tenant, stream, {workKey(exec, 0)}, call);
  };
  const uint64_t place = placeOf(stream);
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
