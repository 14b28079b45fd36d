#include "limiter/process/code.h"

#include "state/units.h"

namespace tranche {
namespace {

// Less than this is left to the headroom and to NVML.
constexpr uint64_t kSmallestImage = kMiB;

uint64_t pairKey(const void* thing, const Context& context) {
  return hashPair(bitsOf(thing), bitsOf(&context));
}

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

}  // namespace

void Code::charge(const Image& image) {
  const Lock lock(mutex_);
  const uint64_t key = pairKey(image.owner, *image.context);
  if (images_.find(key) == nullptr) {
    images_[key] = image;
    image.context->memory().account().add({.listed = image.bytes});
  }
}

CUresult Code::loadModule(Context& context, const CUmodule* module, uint64_t estimate,
                          DriverCall call) {
  auto load = [&] {
    const CUresult status = call();
    if (status == CUDA_SUCCESS) {
      charge({*module, &context, estimate});
    }
    return status;
  };
  auto undo = [&] { unload(*module, [&] { return cuda().cuModuleUnload(*module); }); };
  return context.memory().take({"a module", estimate, load, undo});
}

void Code::noteLibrary(CUlibrary library, uint64_t estimate) {
  if (estimate >= kSmallestImage) {
    const Lock lock(mutex_);
    libraryEstimates_[bitsOf(library)] = estimate;
  }
}

CUresult Code::useLibrary(Context& context, CUlibrary library, DriverCall call) {
  uint64_t estimate = 0;
  bool isLoaded = false;
  {
    const Lock lock(mutex_);
    isLoaded = images_.find(pairKey(library, context)) != nullptr;
    const uint64_t* noted = libraryEstimates_.find(bitsOf(library));
    estimate = noted == nullptr ? 0 : *noted;
  }
  if (isLoaded) {
    return call();
  }
  auto load = [&] {
    const CUresult status = call();
    if (status == CUDA_SUCCESS) {
      charge({library, &context, estimate});
    }
    return status;
  };
  // A library cannot be unloaded from one context alone.
  return context.memory().take({"a library", estimate, load, [] {}});
}

CUresult Code::useKernel(Context& context, CUkernel kernel, DriverCall call) {
  CUlibrary library = nullptr;
  cuda().cuKernelGetLibrary(&library, kernel);
  return useLibrary(context, library, call);
}

CUresult Code::unload(const void* owner, DriverCall call) {
  Vector<CardMemory*> cards;
  {
    const Lock lock(mutex_);
    libraryEstimates_.take(bitsOf(owner));
    images_.eraseIf([&](uint64_t, const Image& image) {
      if (image.owner == owner) {
        image.context->memory().account().removeUnconfirmed(image.bytes);
        cards.push(&image.context->memory());
      }
      return image.owner == owner;
    });
  }
  const CUresult status = call();
  forgetLaunches();
  for (CardMemory* memory : cards) {
    memory->correct();
  }
  return status;
}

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
    context.pendingHeap = roundUp(value, kMiB);
  }
  forgetLaunches();
  return status;
}

CUresult Code::findStackBytes(Context& context, CUfunction function, uint64_t& bytes) {
  const RelaxedCapture relaxed;
  const InContext inContext(context.handle);
  int local = 0;
  auto ask = [&] {
    return cuda().cuFuncGetAttribute(&local, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function);
  };
  if (ask() == CUDA_ERROR_INVALID_HANDLE) {
    auto* kernel = reinterpret_cast<CUkernel>(function);
    const CUresult status =
        useKernel(context, kernel, [&] { return cuda().cuKernelGetFunction(&function, kernel); });
    // Any other error is for the launch to report.
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
      return status;
    }
    ask();
  }
  bytes = std::max(local, 0);
  return CUDA_SUCCESS;
}

CUresult Code::run(Context& context, uint64_t stackBytes, uint64_t other, DriverCall call) {
  CardMemory& memory = context.memory();
  auto stackLimit = [&] {
    const RelaxedCapture relaxed;
    return limitOf(context, CU_LIMIT_STACK_SIZE);
  };
  const uint64_t stacks =
      stackBytes == 0 ? 0 : stacksOf(context, minusOrZero(stackBytes, stackLimit()));
  const uint64_t heap = context.pendingHeap;
  Claim claim = memory.claim(stacks + heap + other, 0, "a first launch");
  if (!claim) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  const std::optional<uint64_t> before = heap == 0 ? std::nullopt : memory.nvmlUsage();
  const CUresult status = call();
  if (status != CUDA_SUCCESS) {
    return status;
  }
  // Only a kernel that calls malloc takes the heap. With no figure, suppose that this one does.
  const bool tookHeap = !before || memory.nvmlUsage().value_or(0) >= *before + heap;
  chargeContext(context, stacks + (tookHeap ? context.pendingHeap.exchange(0) : 0));
  memory.pools().refreshAll();
  claim.settle({});
  memory.correct();
  return status;
}

CUresult Code::launch(Context& context, CUfunction function, DriverCall call) {
  const uint64_t key = pairKey(function, context);
  bool isKnown = false;
  {
    const Lock lock(mutex_);
    isKnown = launched_.find(key) != nullptr;
  }
  if (isKnown) {
    return call();
  }
  uint64_t stackBytes = 0;
  CUresult status = findStackBytes(context, function, stackBytes);
  status = status == CUDA_SUCCESS ? run(context, stackBytes, 0, call) : status;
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

void Code::forget(const Context& context) {
  {
    const Lock lock(mutex_);
    images_.eraseIf([&](uint64_t, const Image& image) {
      if (image.context == &context) {
        context.memory().account().remove({.listed = image.bytes});
      }
      return image.context == &context;
    });
  }
  forgetLaunches();
}

}  // namespace tranche
