#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/environment.h"
#include "base/result.h"
#include "state/card_id.h"
#include "state/limits.h"

namespace tranche {

constexpr std::string_view kSharedCacheVariable = "CUDA_DEVICE_MEMORY_SHARED_CACHE";

/// The limits that HAMi's environment variables ask for.
class HamiVariables {
 public:
  /// Refuses a value that HAMi would silently read as "no limit".
  static Result<HamiVariables> read(Environment environment);

  /// Whether any limit variable has a value. Quick enough for every process's start.
  static bool arePresent(Environment environment);

  /// For the card that NVML numbers `index`; with no index, the tightest of any card's.
  Limits limitsOn(std::optional<unsigned> index) const;

  bool differByCard() const;

 private:
  std::array<Limits, kMaxCards> indexed_{};
  Limits others_;
};

}  // namespace tranche
