#include "limiter/process/code.h"

#include "limiter/process/heap.h"
#include "state/units.h"

namespace tranche {
namespace {

size_t limitOf(const Context& context, CUlimit limit) {
  const InContext inContext(context.handle);
  size_t value = 0;
  cuda().cuCtxGetLimit(&value, limit);
  return value;
}

void chargeContext(Context& context, uint64_t bytes) {
  context.estimated += bytes;
  context.memory().account().add({.listed = bytes});
}

uint64_t stacksOf(const Context& context, uint64_t bytesPerThread) {
  return times(bytesPerThread, context.memory().residentThreads());
}

/// Reserves `bytes`, and the heap too unless the functions are known to leave it alone.
Claim claimWithHeap(Context& context, uint64_t bytes, std::span<const CUfunction> functions) {
  constexpr std::string_view kWhat = "a first launch";
  CardMemory& memory = context.memory();
  const uint64_t heap = functions.empty() ? 0 : context.pendingHeap.load();
  Claim claim = heap == 0 || context.hasLostHeap ? Claim() : memory.tryClaim(bytes + heap, 0);
  if (claim) {
    return claim;
  }
  claim = memory.claim(bytes, 0, kWhat);
  if (claim && heap != 0 && wouldTakeHeap(context, functions)) {
    claim = {};
    memory.refuse(heap, "the heap for malloc in kernels");
  }
  return claim;
}

}  // namespace

CUresult Code::setLimit(Context& context, CUlimit limit, size_t value, DriverCall call) {
  const size_t before = limitOf(context, limit);
  const uint64_t stacksBefore = limit == CU_LIMIT_STACK_SIZE ? stacksOf(context, before) : 0;
  const uint64_t stacksAfter = limit == CU_LIMIT_STACK_SIZE ? stacksOf(context, value) : 0;
  const uint64_t growth = minusOrZero(stacksAfter, stacksBefore);
  const CUresult status = context.memory().take(
      {"a context limit", growth, call, [&] { cuda().cuCtxSetLimit(limit, before); }});
  if (status != CUDA_SUCCESS) {
    return status;
  }
  if (!context.memory().hasOwnFigure()) {
    const uint64_t shrinkage =
        std::min(minusOrZero(stacksBefore, stacksAfter), context.estimated.load());
    chargeContext(context, growth);
    context.estimated -= shrinkage;
    context.memory().account().remove({.listed = shrinkage});
  }
  if (limit == CU_LIMIT_MALLOC_HEAP_SIZE) {
    // The driver cuts a large request down.
    context.pendingHeap = limitOf(context, limit);
  }
  forgetLaunches();
  return status;
}

CUresult Code::findStackBytes(Context& context, CUfunction& function, uint64_t& bytes) {
  if (images_.isEvicted(function)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  const InContext inContext(context.handle);
  int local = 0;
  auto ask = [&] {
    return cuda().cuFuncGetAttribute(&local, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function);
  };
  if (ask() == CUDA_ERROR_INVALID_HANDLE) {
    auto* kernel = reinterpret_cast<CUkernel>(function);
    const CUresult status = images_.useKernel(
        context, kernel, [&] { return cuda().cuKernelGetFunction(&function, kernel); });
    // Any other error is for the launch to report.
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
      return status;
    }
    ask();
  }
  bytes = std::max(local, 0);
  return CUDA_SUCCESS;
}

CUresult Code::run(Context& context, const Needs& needs, DriverCall call) {
  CardMemory& memory = context.memory();
  const uint64_t stacks =
      needs.stackBytes == 0
          ? 0
          : stacksOf(context, minusOrZero(needs.stackBytes, limitOf(context, CU_LIMIT_STACK_SIZE)));
  Claim claim = claimWithHeap(context, stacks + needs.otherBytes, needs.functions);
  const CUresult status = claim ? call() : CUDA_ERROR_OUT_OF_MEMORY;
  if (status != CUDA_SUCCESS) {
    return status;
  }
  const bool tookHeap = context.pendingHeap != 0 && !context.hasLostHeap && hasTakenHeap(context);
  chargeContext(context, stacks + (tookHeap ? roundUp(context.pendingHeap.exchange(0), kMiB) : 0));
  memory.pools().refreshAll();
  claim.settle({});
  if (!needs.waitsForHost) {
    memory.correct();
  }
  return status;
}

CUresult Code::useKernel(Context& context, CUkernel kernel, DriverCall call) {
  // No queue has this address, so the proof is not taken for that of a launch.
  const uint64_t place = bitsOf(&context);
  const LaunchCache::Key key = loadedKey(kernel, context.handle);
  const CUresult status =
      isProven(kernel, place) ? call() : images_.useKernel(context, kernel, call);
  if (status == CUDA_SUCCESS) {
    prove(kernel, place);
    LaunchCache::grant(key, {.kind = LaunchCache::Entry::Kind::Unmetered});
  }
  return status;
}

CUresult Code::launch(Context& context, const KernelLaunch& kernel, DriverCall call) {
  CUfunction function = kernel.function;
  const uint64_t key = hashPair(bitsOf(function), bitsOf(&context));
  bool isKnown = false;
  {
    const Lock lock(mutex_);
    isKnown = launched_.find(key) != nullptr;
  }
  if (isKnown) {
    return call();
  }
  tags_[slotOf(function)] = static_cast<uint32_t>(hashText(nameOf(function)));
  Needs needs{{&function, 1}};
  CUresult status = findStackBytes(context, function, needs.stackBytes);
  if (status == CUDA_SUCCESS) {
    needs.waitsForHost = roleOf(kernel) == KernelRole::WaitsForHost;
    status = run(context, needs, call);
  }
  if (status == CUDA_SUCCESS) {
    const Lock lock(mutex_);
    launched_[key] = true;
  }
  return status;
}

void Code::forgetLaunches() {
  const Lock lock(mutex_);
  launched_.eraseIf([](uint64_t, bool) { return true; });
  forgetProofs();
}

}  // namespace tranche
