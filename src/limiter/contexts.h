#pragma once

#include <array>
#include <atomic>

#include "base/flat_map.h"
#include "limiter/cards.h"
#include "limiter/context.h"

namespace tranche {

/// The program's live contexts. A known one is found with no lock.
class Contexts {
 public:
  explicit Contexts(Cards& cards) : cards_(cards) {}

  /// Takes on a context made by a route that we do not hook. Null if the handle is no good.
  Context* find(CUcontext handle) {
    Context* context = cacheFor(handle).load(std::memory_order_acquire);
    const bool isHit = context != nullptr && handle != nullptr &&
                       context->handle.load(std::memory_order_acquire) == handle;
    return isHit ? context : findSlowly(handle);
  }

  Context* current() {
    CUcontext handle = nullptr;
    cuda().cuCtxGetCurrent(&handle);
    return find(handle);
  }

  Context* of(CUstream stream) {
    CUcontext handle = nullptr;
    return isDefaultStream(stream) || cuda().cuStreamGetCtx(stream, &handle) != CUDA_SUCCESS
               ? current()
               : find(handle);
  }

  Context* known(CUcontext handle);
  Context* primaryOf(const Card& card);

  /// Starts to track a context, and charges `footprint` for it unless it was tracked already.
  Context& add(CUcontext handle, Card& card, const Charge& footprint);

  /// Stops tracking a context, and gives back what it was charged.
  void remove(Context& context);

 private:
  std::atomic<Context*>& cacheFor(CUcontext handle) {
    return cache_[scramble(bitsOf(handle)) % cache_.size()];
  }
  Context* findSlowly(CUcontext handle);

  Cards& cards_;
  Mutex mutex_;
  FlatMap<Context*> byHandle_;
  Recycler<Context> store_;
  std::array<std::atomic<Context*>, 256> cache_{};
};

}  // namespace tranche
