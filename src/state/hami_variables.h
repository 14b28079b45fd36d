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
  struct Amounts {
    uint64_t memory = kNoCap;
    unsigned percent = kWholeCard;

    bool operator==(const Amounts&) const = default;
  };

  /// Refuses a value that HAMi would silently read as "no limit".
  static Result<HamiVariables> read(Environment environment);

  /// Whether any limit variable has a value. Quick enough for every process's start.
  static bool arePresent(Environment environment);

  /// For the card that NVML numbers `index`; with no index, the tightest of any card's.
  Amounts amountsOn(std::optional<unsigned> index) const;
  bool differByCard() const;
  std::optional<int> priority() const { return priority_; }

  /// The limits of a tenant that has no grant. Under a node's agent, the default policy lends it
  /// idle time as HAMi's monitor would; elsewhere it is a hard cap.
  Limits limits(const Amounts& amounts, bool hasAgent) const;
  /// They can only tighten a grant.
  Limits tighten(Limits granted, const Amounts& amounts, bool hasAgent) const;

 private:
  enum class Policy { Default, Force, Disable };

  std::array<Amounts, kMaxCards> indexed_{};
  Amounts others_;
  Policy policy_ = Policy::Default;
  std::optional<int> priority_;
};

}  // namespace tranche
