#pragma once

#include "base/flat_map.h"
#include "limiter/memory/blocks.h"
#include "limiter/process/context.h"

namespace tranche {

/// Plain and managed allocations and arrays: memory that belongs to a context.
class Allocations {
 public:
  enum class Kind : uint8_t { Plain, Managed, Array };
  enum class When { Now, InStreamOrder };

  /// What a successful call gave: an address or an array's handle, and its size.
  struct Made {
    uint64_t key;
    uint64_t bytes;
  };

  struct Request {
    Kind kind;
    uint64_t bytes;
    DriverCall call;
    FunctionRef<Made()> made;
    FunctionRef<void()> undo;
  };

  CUresult allocate(Context& context, const Request& request);

  /// LaunchCache on a free of anything that it does not know.
  CUresult free(uint64_t key, When when, DriverCall call);

  /// The context's end has freed all of its memory.
  void forget(const Context& context);

 private:
  struct Allocation {
    Context* context;
    uint64_t bytes;
    Kind kind;
  };

  Charge record(uint64_t key, const Allocation& allocation);
  Charge chargeFreedBy(uint64_t key, const Allocation& allocation);

  /// Pools have address ranges of their own, so their frees are told from ours with no lock.
  std::atomic<bool>& mayBeLive(uint64_t key) { return ranges_[key / (32 * kMiB) % ranges_.size()]; }

  std::array<std::atomic<bool>, 8191> ranges_{};
  Mutex mutex_;
  FlatMap<Allocation> live_;
  Blocks blocks_;
};

}  // namespace tranche
