#pragma once

#include <cstdint>

#include "base/flat_map.h"
#include "state/units.h"

namespace tranche {

/// The driver backs plain allocations with blocks of this size, and small ones share a block.
constexpr uint64_t kBlock = 2 * kMiB;

/// Counts the address blocks that live allocations touch. Only an allocation's first and last
/// block can be shared, so only those are recorded.
class Blocks {
 public:
  /// Returns the bytes of the blocks that were untouched before.
  uint64_t add(uint64_t address, uint64_t size) {
    return countBlocks(address, size, [this](uint64_t block) { return users_[block]++ == 0; });
  }

  /// Returns the bytes of the blocks that are untouched now.
  uint64_t remove(uint64_t address, uint64_t size) {
    return countBlocks(address, size, [this](uint64_t block) {
      return --users_[block] == 0 && users_.take(block).has_value();
    });
  }

 private:
  template <typename EdgeCounts>
  static uint64_t countBlocks(uint64_t address, uint64_t size, EdgeCounts edgeCounts) {
    const uint64_t first = address / kBlock;
    const uint64_t last = (address + size - 1) / kBlock;
    uint64_t blocks = edgeCounts(first) ? 1 : 0;
    if (last != first) {
      blocks += last - first - 1 + (edgeCounts(last) ? 1 : 0);
    }
    return blocks * kBlock;
  }

  FlatMap<uint32_t> users_;
};

}  // namespace tranche
