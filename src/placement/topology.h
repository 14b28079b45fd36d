#pragma once

#include <vector>

#include "placement/node.h"

namespace tranche::placement {

/// The `count` of `candidates` with the best links among themselves. A single card is the one
/// worst linked to the others, which spares the good groups. Ties go to earlier candidates.
std::vector<size_t> bestLinked(const Node& node, std::vector<size_t> candidates, size_t count);

}  // namespace tranche::placement
