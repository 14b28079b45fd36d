#pragma once

#include <atomic>

#include "limiter/metering/streams.h"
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
struct Tenant {
  enum class State { Unlimited, Limited, Broken };

  static Tenant& get() {
    Tenant* tenant = instance.load(std::memory_order_acquire);
    return tenant != nullptr ? *tenant : start();
  }

  State state = State::Unlimited;
  Terms terms;
  Cards cards{terms};
  Contexts contexts{cards};
  Streams streams;
  Allocations allocations;
  Handles handles{cards};
  Code code;
  Graphs graphs{cards, code};

 private:
  static Tenant& start();
  static inline constinit std::atomic<Tenant*> instance{nullptr};
};

}  // namespace tranche
