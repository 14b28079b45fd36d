#include "limiter/process/allocations.h"

namespace tranche {
namespace {

Charge chargeFor(Allocations::Kind kind, uint64_t bytes) {
  return kind == Allocations::Kind::Managed ? Charge{.unlisted = bytes} : Charge{.listed = bytes};
}

}  // namespace

Charge Allocations::record(uint64_t key, const Allocation& allocation) {
  const Lock lock(mutex_);
  // An address that is handed out again was freed by a route that we do not see.
  if (const std::optional<Allocation> stale = live_.take(key)) {
    stale->context->memory().account().remove(chargeFreedBy(key, *stale));
  }
  mayBeLive(key) = true;
  live_[key] = allocation;
  const bool isArray = allocation.kind == Kind::Array;
  return chargeFor(allocation.kind,
                   isArray ? allocation.bytes : blocks_.add(key, allocation.bytes));
}

Charge Allocations::chargeFreedBy(uint64_t key, const Allocation& allocation) {
  const bool isArray = allocation.kind == Kind::Array;
  return chargeFor(allocation.kind,
                   isArray ? allocation.bytes : blocks_.remove(key, allocation.bytes));
}

CUresult Allocations::allocate(Context& context, const Request& request) {
  constexpr std::string_view kWhat = "an allocation";
  CardMemory& memory = context.memory();
  // A small one may fit in a block that is paid for. If not, the headroom holds it for a moment.
  const bool maySlipIn = request.bytes <= kBlock / 2;
  Claim claim =
      memory.claim(roundUp(request.bytes, kBlock), maySlipIn ? 0 : memory.headroom(), kWhat);
  if (!claim) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (const CUresult status = request.call(); status != CUDA_SUCCESS) {
    return status;
  }
  const Made made = request.made();
  const Charge taken = record(made.key, {&context, made.bytes, request.kind});
  claim.settle(taken);
  if (request.kind == Kind::Array) {
    memory.correct();
  }
  const bool isCovered = !maySlipIn && request.kind != Kind::Array;
  if (isCovered || taken.total() == 0 || !memory.isTooFull(memory.headroom())) {
    return CUDA_SUCCESS;
  }
  free(made.key, When::Now, [&] {
    request.undo();
    return CUDA_SUCCESS;
  });
  return memory.refuse(request.bytes, kWhat);
}

CUresult Allocations::free(uint64_t key, When when, DriverCall call) {
  if (!mayBeLive(key).load(std::memory_order_relaxed)) {
    return call();
  }
  // It is forgotten first, since another thread may be given the address at once.
  std::optional<Allocation> allocation;
  Charge freed;
  {
    const Lock lock(mutex_);
    allocation = live_.take(key);
    freed = allocation ? chargeFreedBy(key, *allocation) : Charge{};
  }
  if (!allocation) {
    return call();
  }
  CardMemory& memory = allocation->context->memory();
  Claim change = memory.change();
  const CUresult status = call();
  if (status != CUDA_SUCCESS) {
    memory.account().add(record(key, *allocation));
  } else if (when == When::InStreamOrder) {
    memory.account().removeUnconfirmed(std::exchange(freed.listed, 0));
    memory.expectRelease();
  }
  memory.account().remove(freed);
  change.settle({});
  if (allocation->kind == Kind::Array) {
    memory.correct();
  }
  return status;
}

void Allocations::forget(const Context& context) {
  const Lock lock(mutex_);
  live_.eraseIf([&](uint64_t key, const Allocation& allocation) {
    if (allocation.context == &context) {
      context.memory().account().remove(chargeFreedBy(key, allocation));
    }
    return allocation.context == &context;
  });
}

}  // namespace tranche
