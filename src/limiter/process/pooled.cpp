#include "limiter/process/pooled.h"

#include "limiter/memory/estimates.h"

namespace tranche {

Card* cardOfPool(Cards& cards, CUmemoryPool pool) {
  Card* owner = nullptr;
  cards.forEach([&](Card& card) { owner = card.memory().pools().has(pool) ? &card : owner; });
  int count = 0;
  if (owner != nullptr || cuda().cuDeviceGetCount(&count) != CUDA_SUCCESS) {
    return owner;
  }
  for (CUdevice device = 0; device < count; ++device) {
    CUmemoryPool standard = nullptr;
    if (cuda().cuDeviceGetDefaultMemPool(&standard, device) == CUDA_SUCCESS && standard == pool) {
      return cards.find(device);
    }
  }
  return nullptr;
}

CUresult allocateFromPool(CardMemory& memory, const PooledRequest& request, DriverCall call) {
  constexpr std::string_view kWhat = "a stream-ordered allocation";
  // Idle memory may be in pieces or still tied to another stream, so count on it only at need.
  uint64_t growth = roundUp(request.bytes, kPoolStep);
  Claim claim(memory.account(), growth, memory.headroom());
  if (!claim) {
    growth = roundUp(minusOrZero(request.bytes, Pools::idleBytes(request.pool)), kPoolStep);
    claim = Claim(memory.account(), growth, memory.headroom());
  }
  if (!claim) {
    growth = roundUp(request.bytes, kPoolStep);
    claim = memory.claim(growth, memory.headroom(), kWhat);
  }
  if (!claim) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  const CUresult status = call();
  const uint64_t grown = memory.pools().refresh(request.pool);
  claim.settle({});
  if (status != CUDA_SUCCESS || grown <= growth || !memory.isTooFull(0)) {
    return status;
  }
  {
    const RelaxedCapture relaxed;
    cuda().cuMemFreeAsync(*request.address, request.stream);
    cuda().cuStreamSynchronize(request.stream);
  }
  memory.pools().trim();
  return memory.refuse(request.bytes, kWhat);
}

}  // namespace tranche
