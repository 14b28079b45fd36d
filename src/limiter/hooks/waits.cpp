// Calls in which the host waits for the card, or a stream for something else.

#include "limiter/hooks/hook.h"
#include "limiter/process/submit.h"

namespace tranche {
namespace {

using Awaited = Gate::Awaited;
constexpr std::optional<CUstream> kAllStreams{nullptr};

CUresult synchronise(const Call& call, const Awaited& awaited) {
  const CUresult status = awaitWork(call.process, awaited, call.proceed);
  call.process.cards.forEach([](Card& card) { card.memory().afterSynchronise(); });
  return status;
}

CUresult awaitStream(const Call& call, CUstream stream) {
  return synchronise(call, {call.stream(stream)});
}

CUresult awaitEvent(const Call& call, CUevent event) {
  return synchronise(call, event == nullptr ? Awaited{} : Awaited{kAllStreams, event});
}

CUresult awaitContext(const Call& call, CUcontext context = nullptr) {
  return synchronise(call, context == nullptr ? Awaited{kAllStreams} : Awaited{});
}

CUresult interrupt(const Call& call, auto... arguments) {
  return interruptStream(call.process, streamIn(call, arguments...), call.proceed);
}

constexpr auto kIsAdmitted = [](CUstream stream, auto... /*rest*/) {
  return admitInterruption(stream);
};

CUresult waitForEvent(const Call& call, CUstream stream, CUevent /*event*/, unsigned /*flags*/) {
  return interruptStream(call.process, call.stream(stream),
                         [&] { return Captures::mayJoin(call.proceed); });
}

CUresult copy(const Call& call, auto... arguments) {
  return copyWithHost(call.process, streamIn(call, arguments...), call.proceed);
}

CUresult copyToHost(const Call& call, auto... /*arguments*/) {
  return copyWithHost(call.process, call.stream(), call.proceed, {call.stream()});
}

CUresult copyToHostInOrder(const Call& call, void* to, CUdeviceptr /*from*/, size_t /*bytes*/,
                           CUstream given) {
  CUstream stream = call.stream(given);
  return copyWithHost(call.process, stream, call.proceed, {.stream = stream, .copiesTo = to});
}

}  // namespace

TRANCHE_HOOK_PTSZ(cuStreamSynchronize, awaitStream);
TRANCHE_HOOK(cuEventSynchronize, awaitEvent);
TRANCHE_HOOK(cuCtxSynchronize, awaitContext);
TRANCHE_HOOK(cuCtxSynchronize_v2, awaitContext);

TRANCHE_HOOK_PTDS(cuMemcpyHtoD_v2, copy);
TRANCHE_HOOK_PTDS(cuMemcpyDtoH_v2, copyToHost);
TRANCHE_HOOK_PTSZ(cuMemcpyHtoDAsync_v2, copy);
TRANCHE_HOOK_PTSZ(cuMemcpyDtoHAsync_v2, copyToHostInOrder);
TRANCHE_HOOK_PTSZ(cuMemcpyHtoAAsync_v2, copy);
TRANCHE_HOOK_PTSZ(cuMemcpyAtoHAsync_v2, copy);
TRANCHE_HOOK_PTSZ(cuMemPrefetchAsync, copy);
TRANCHE_HOOK_PTSZ(cuMemPrefetchAsync_v2, copy);
TRANCHE_HOOK_UNLESS(cuStreamWaitEvent, waitForEvent, kIsAdmitted);
TRANCHE_HOOK(cuStreamWaitEvent_ptsz, waitForEvent);
TRANCHE_HOOK_PTSZ(cuStreamWaitValue32, interrupt);
TRANCHE_HOOK_PTSZ(cuStreamWaitValue32_v2, interrupt);
TRANCHE_HOOK_PTSZ(cuStreamWaitValue64, interrupt);
TRANCHE_HOOK_PTSZ(cuStreamWaitValue64_v2, interrupt);
TRANCHE_HOOK_PTSZ(cuStreamBatchMemOp, interrupt);
TRANCHE_HOOK_PTSZ(cuStreamBatchMemOp_v2, interrupt);
TRANCHE_HOOK_PTSZ(cuWaitExternalSemaphoresAsync, interrupt);
TRANCHE_HOOK_UNLESS(cuLaunchHostFunc, interrupt, kIsAdmitted);
TRANCHE_HOOK(cuLaunchHostFunc_ptsz, interrupt);
TRANCHE_HOOK_PTSZ(cuLaunchHostFunc_v2, interrupt);
TRANCHE_HOOK_PTSZ(cuStreamAddCallback, interrupt);

}  // namespace tranche
