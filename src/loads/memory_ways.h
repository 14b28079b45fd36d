#pragma once

#include <span>
#include <string_view>

#include "loads/gpu.h"

namespace tranche::loads {

/// One way of taking device memory.
struct MemoryWay {
  std::string_view name;
  /// Takes about `goal` bytes, bit by bit, and keeps them. Throws a DriverError when refused.
  void (*take)(const Gpu& gpu, uint64_t goal);
  /// How many processes do it at once.
  int processes = 1;
};

std::span<const MemoryWay> memoryWays();

}  // namespace tranche::loads
