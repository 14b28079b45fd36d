#include "limiter/process/contexts.h"

#include "limiter/memory/estimates.h"
#include "limiter/metering/launch_cache.h"

namespace tranche {

Context* Contexts::known(CUcontext handle) {
  const Lock lock(mutex_);
  Context** found = byHandle_.find(bitsOf(handle));
  if (found == nullptr) {
    return nullptr;
  }
  cacheFor(handle) = *found;
  return *found;
}

Context* Contexts::findSlowly(CUcontext handle) {
  if (handle == nullptr) {
    return nullptr;
  }
  if (Context* context = known(handle)) {
    return context;
  }
  const InContext inContext(handle);
  CUdevice device = 0;
  size_t stack = 0;
  // A primary context that has been reset still names its device, but has no limits to read.
  const bool isAlive = inContext && cuda().cuCtxGetDevice(&device) == CUDA_SUCCESS &&
                       cuda().cuCtxGetLimit(&stack, CU_LIMIT_STACK_SIZE) == CUDA_SUCCESS;
  Card* card = isAlive ? cards_.find(device) : nullptr;
  if (card == nullptr) {
    return nullptr;
  }
  // It is too late to refuse the context, and its ceiling holds without an entry on the board.
  static_cast<void>(card->arrive());
  Context& context = add(handle, *card, contextFootprint(card->memory().residentThreads()));
  card->memory().findOwnFigure(handle);
  card->memory().correct();
  return &context;
}

Context* Contexts::primaryOf(const Card& card) {
  const Lock lock(mutex_);
  Context* primary = nullptr;
  byHandle_.forEach([&](uint64_t, Context* context) {
    primary = context->isPrimary && context->card == &card ? context : primary;
  });
  return primary;
}

Context& Contexts::add(CUcontext handle, Card& card, const Charge& footprint) {
  const Lock lock(mutex_);
  Context*& context = byHandle_[bitsOf(handle)];
  if (context == nullptr) {
    context = store_.make();
    context->card = &card;
    context->estimated = footprint.listed;
    context->unlisted = footprint.unlisted;
    context->clock.start(handle);
    context->handle = handle;
    card.memory().account().add(footprint);
    lent_.add(handle, card.memory().account());
    publishSoleContext();
  }
  return *context;
}

void Contexts::publishSoleContext() {
  CUcontext last = nullptr;
  byHandle_.forEach([&](uint64_t, Context* context) { last = context->handle; });
  LaunchCache::soleContext() = byHandle_.size() == 1 ? last : nullptr;
}

void Contexts::remove(Context& context) {
  const Lock lock(mutex_);
  if (!byHandle_.take(bitsOf(context.handle.exchange(nullptr)))) {
    return;
  }
  forgetStreams();
  publishSoleContext();
  Account& account = context.memory().account();
  account.remove({.listed = context.estimated, .unlisted = context.unlisted});
  bool wasLast = true;
  byHandle_.forEach([&](uint64_t, Context* other) { wasLast &= other->card != context.card; });
  if (wasLast) {
    // NVML no longer lists the process, so nothing else would clear this.
    account.forgetDrift();
  }
  store_.recycle(&context);
}

}  // namespace tranche
