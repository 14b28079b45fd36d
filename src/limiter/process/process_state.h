#pragma once

#include <atomic>

#include "limiter/process/allocations.h"
#include "limiter/process/cards.h"
#include "limiter/process/code.h"
#include "limiter/process/contexts.h"
#include "limiter/process/graphs.h"
#include "limiter/process/handles.h"
#include "limiter/tenant/tenant_chain.h"

namespace tranche {

/// This process's part of its tenant. Made at the first CUDA or NVML call, and never destroyed;
/// a forked child makes its own.
struct ProcessState {
  enum class State { Unlimited, Limited, Broken };

  static ProcessState& get() {
    ProcessState* process = instance.load(std::memory_order_acquire);
    return process != nullptr ? *process : start();
  }

  State state = State::Unlimited;
  TenantChain chain;
  PendingFrees pendingFrees;
  SwapState swap;
  Cards cards{chain, pendingFrees, swap};
  Contexts contexts{cards, swap.contexts};
  Allocations allocations;
  Handles handles{cards};
  Images images;
  Code code{images};
  Graphs graphs{cards, code};

 private:
  static ProcessState& start();
  static inline constinit std::atomic<ProcessState*> instance{nullptr};
};

}  // namespace tranche
