#pragma once

#include "base/mutex.h"
#include "limiter/call.h"
#include "state/card_id.h"

namespace tranche {

/// Starts NVML and opens a card on a thread of its own. That takes 14 ms the first time, and no
/// time after, so it is done while the driver spends 100 ms on a context.
class NvmlWarmUp {
 public:
  explicit NvmlWarmUp(const CardId& id) : id_(id) {}

  /// Makes `call`, with the thread beside it if this is the first time. Calls the loader.
  CUresult during(DriverCall call);

  void run();

 private:
  enum State : uint32_t { Unused, Wanted, InNvml, Over };

  bool advance(State from, State to) {
    uint32_t expected = from;
    return state_.compare_exchange_strong(expected, to);
  }

  const CardId& id_;
  const NvmlTable* nvml_ = nullptr;
  void* (*allocate_)(size_t) = nullptr;
  void (*free_)(void*) = nullptr;
  FutexWord state_{Unused};
};

}  // namespace tranche
