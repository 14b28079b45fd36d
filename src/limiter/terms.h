#pragma once

#include <array>
#include <optional>
#include <span>

#include "limiter/seat.h"
#include "state/hami_variables.h"

namespace tranche {

/// The tenants that this process belongs to: their limits, and its row in each one's ledger.
class Terms {
 public:
  /// Whether the environment asks for any limit.
  static bool exist();

  /// Makes this process and its descendants one tenant, where HAMi's variables are all that
  /// limits them and nothing else names their ledger. Touches no file.
  static void foundTenantIfNeeded();

  /// Reads the grants and variables, and joins the ledgers.
  Result<> join();

  bool needCardIndex() const { return variables_ && variables_->differByCard(); }

  /// Fills `seats` for a card, and returns how many there are. `index` is NVML's.
  Result<size_t> takeSeats(const CardId& id, std::optional<unsigned> index,
                           std::span<Seat, kMaxSeats> seats);

 private:
  struct Level {
    std::optional<Grant> grant;
    bool obeysVariables = false;
    Ledger ledger;
  };

  Result<> joinGrants();
  Result<> joinByVariables();

  std::array<Level, kMaxSeats> levels_;
  size_t levelCount_ = 0;
  std::optional<HamiVariables> variables_;
};

}  // namespace tranche
