#pragma once

#include <optional>
#include <span>
#include <vector>

#include "placement/placer.h"

namespace tranche::placement {

/// A pod on the node that may be made to give up its room.
struct Occupant {
  const Footprint* footprint;
  int priority;
  /// It is going anyway, or has not come yet: its room is had for the waiting.
  bool isPassing = false;
  /// The index of the disruption budget that covers it.
  std::optional<size_t> budget{};
};

/// Less is better. As in kube-scheduler, many unimportant pods go before one important one.
struct Harm {
  int64_t highestPriority = INT64_MIN;
  size_t evictions = 0;
  int64_t sumOfPriorities = 0;

  auto operator<=>(const Harm&) const = default;
};

struct Preemption {
  /// Indexes of the occupants whose room is needed, passing ones included.
  std::vector<size_t> displaced;
  Harm harm;
  /// The pod's place once they have gone.
  Booking booking;
};

/// The least harmful way found to make room, if there is one. `disruptionsAllowed` has a number for
/// each budget, which is never exceeded. Among equals, earlier occupants are displaced first.
std::optional<Preemption> planPreemption(const Request& request, Placer& placer, const Node& node,
                                         std::span<const Occupant> occupants,
                                         std::span<const int> disruptionsAllowed);

}  // namespace tranche::placement
