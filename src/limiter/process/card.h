#pragma once

#include <array>

#include "limiter/gate/gate.h"
#include "limiter/memory/card_memory.h"
#include "limiter/memory/nvml_warm_up.h"
#include "limiter/swap/evictor.h"
#include "limiter/tenant/tenant_card.h"
#include "limiter/tenant/tenant_chain.h"

namespace tranche {

/// All that this process keeps about one card. Never destroyed.
class Card {  // NOLINT(clang-analyzer-optin.performance.Padding): members are in order of need.
 public:
  struct Identity {
    CardId id;
    /// NVML's, where the limits depend on it.
    std::optional<unsigned> index;
    /// Counts this process's cards from zero.
    unsigned number;
  };

  Card(const Identity& identity, TenantChain& chain, std::span<TenantCard> tenants,
       PendingFrees& frees, SwapState& swap)
      : identity_(identity),
        chain_(chain),
        tenants_(tenants),
        memory_(identity_.id, tenants, frees),
        swap_(swap) {
    swap.add(room_);
  }

  const CardId& id() const { return identity_.id; }
  CardMemory& memory() { return memory_; }
  NvmlWarmUp& nvmlWarmUp() { return nvmlWarmUp_; }
  Gate& gate() { return gate_; }
  CardRoom& room() { return room_; }
  /// Held while the primary context starts.
  Mutex& primaryMutex() { return primaryMutex_; }

  /// Takes an entry on the board, and starts the thread that runs `run`, and the evictor's. May
  /// reach the loader.
  Result<> arrive();
  /// Takes on any change to the grants.
  void refreshLimits();

  void run();

 private:
  Report report() const;
  bool joinSwapBoard();
  void leave();

  const Identity identity_;
  TenantChain& chain_;
  const std::span<TenantCard> tenants_;
  CardMemory memory_;
  NvmlWarmUp nvmlWarmUp_{identity_.id};
  Gate gate_{tenants_, identity_.number, chain_.boardFolder(), identity_.id};
  SwapState& swap_;
  CardRoom room_{identity_.id, tenants_, memory_, chain_.boardFolder(), chain_.name()};
  Evictor evictor_{swap_, room_};
  Mutex primaryMutex_;

  const pid_t process_ = getpid();
  std::atomic<uint64_t> startTime_{0};
  std::atomic<bool> hasArrived_{false};
};

}  // namespace tranche
