#pragma once

#include <array>
#include <atomic>

#include "base/flat_map.h"
#include "base/random.h"
#include "limiter/process/cards.h"
#include "limiter/process/context.h"

namespace tranche {

/// The program's live contexts. A known one is found with no lock.
class Contexts {
 public:
  Contexts(Cards& cards, ContextList& lent) : cards_(cards), lent_(lent) {}

  /// Takes on a context made by a route that we do not hook. Null if the handle is no good.
  Context* find(CUcontext handle) {
    Context* context = cacheFor(handle).load(std::memory_order_acquire);
    const bool isHit = context != nullptr && handle != nullptr &&
                       context->handle.load(std::memory_order_acquire) == handle;
    return isHit ? context : findSlowly(handle);
  }

  Context* current() { return find(currentContext()); }

  Context* of(CUstream stream) {
    // Asking the driver would add half a percent to an empty launch.
    static constinit thread_local LastStream last;
    const uint64_t epoch = streamEpoch_.load(std::memory_order_relaxed);
    if (last.stream == stream && last.epoch == epoch) {
      return last.context;
    }
    CUcontext handle = nullptr;
    if (isDefaultStream(stream) || cuda().cuStreamGetCtx(stream, &handle) != CUDA_SUCCESS) {
      return current();
    }
    Context* context = find(handle);
    last = {stream, context, context == nullptr ? 0 : epoch};
    return context;
  }

  /// A stream's handle may come to mean another.
  void forgetStreams() { ++streamEpoch_; }

  Context* known(CUcontext handle);
  Context* primaryOf(const Card& card);

  /// Starts to track a context, and charges `footprint` for it unless it was tracked already.
  Context& add(CUcontext handle, Card& card, const Charge& footprint);

  /// Stops tracking a context, and gives back what it was charged.
  void remove(Context& context);

 private:
  struct LastStream {
    CUstream stream = nullptr;
    Context* context = nullptr;
    uint64_t epoch = 0;
  };

  std::atomic<Context*>& cacheFor(CUcontext handle) {
    return cache_[scramble(bitsOf(handle)) % cache_.size()];
  }
  Context* findSlowly(CUcontext handle);
  void publishSoleContext();

  Cards& cards_;
  ContextList& lent_;
  Mutex mutex_;
  FlatMap<Context*> byHandle_;
  Recycler<Context> store_;
  /// Random, so that a forked child does not take its parent's memories for its own.
  std::atomic<uint64_t> streamEpoch_{freshRandom()};
  std::array<std::atomic<Context*>, 256> cache_{};
};

}  // namespace tranche
