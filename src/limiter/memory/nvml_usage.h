#pragma once

#include <atomic>
#include <optional>

#include "abi/tables.h"
#include "base/vector.h"
#include "limiter/memory/account.h"

namespace tranche {

/// NVML's handle of a card or a MIG instance, or null. NVML must have been started.
nvmlDevice_t openCard(const NvmlTable& nvml, const CardId& id);

/// NVML's figure for this process on one card.
///
/// The PIDs that NVML lists may belong to any namespace. So our row is the one that follows
/// allocations of random sizes, whatever it is called.
class NvmlUsage {
 public:
  /// Needs a current context on the card. Calls the loader.
  void find(const CardId& id, Account& account, bool isMpsClient);

  bool isFound() const { return state_ == State::Found; }

  /// Empty where NVML gives no figure.
  std::optional<uint64_t> read() const;

 private:
  enum class State { Unknown, Searching, Found };
  using Rows = Vector<nvmlProcessInfo_t>;
  using Listing = decltype(&NvmlTable::listProcesses);

  bool search(Listing listing, Account& account);
  bool follow(uint64_t bytes, Account& account, Rows& candidates) const;
  bool list(Rows& rows) const;

  std::atomic<State> state_{State::Unknown};
  const NvmlTable* nvml_ = nullptr;
  nvmlDevice_t device_ = nullptr;
  Listing listing_ = nullptr;
  unsigned pid_ = 0;
};

}  // namespace tranche
