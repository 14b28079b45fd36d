#pragma once

#include "state/grant.h"

namespace tranche {

constexpr std::string_view kVisibleVariable = "CUDA_VISIBLE_DEVICES";
using VisibleEntry = Text<32 + kMaxCards * 41>;

/// An environment entry that shows CUDA the granted cards alone. The program's own `choice` is read
/// as CUDA would read it on a host with just those: indexes or starts of UUIDs, up to the first
/// that is wrong.
inline VisibleEntry visibleCards(const Grant& grant, std::optional<std::string_view> choice) {
  const std::span<const CardGrant> cards = grant.cards();
  auto entry = VisibleEntry::of(kVisibleVariable, "=");
  for (size_t place = 0; place < cards.size(); ++place) {
    const std::string_view name = choice ? trimmed(nextField(*choice, ',')) : "";
    const CardGrant* named = nullptr;
    for (size_t index = 0; index < cards.size(); ++index) {
      const bool isIt =
          !choice ? index == place
                  : parseNumber(name) == index ||
                        (name.size() > 4 && cards[index].id.text().view().starts_with(name));
      named = isIt ? &cards[index] : named;
    }
    if (named == nullptr) {
      break;
    }
    entry.add(place == 0 ? "" : ",", named->id.text());
  }
  return entry;
}

}  // namespace tranche
