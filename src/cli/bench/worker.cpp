#include "cli/bench/worker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "cli/failure.h"
#include "loads/call_costs.h"
#include "loads/compute_loads.h"
#include "loads/memory_ways.h"

namespace tranche::cli {
namespace {

using namespace loads;

template <typename Item>
const Item& named(std::span<const Item> items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  if (found == items.end()) {
    fail("there is no load ", Quoted{name});
  }
  return *found;
}

/// The driver's error code, which is zero if all of `goal` was taken.
double takeMemory(const MemoryWay& way, uint64_t goal) {
  try {
    way.take(Gpu(), goal);
    return CUDA_SUCCESS;
  } catch (const DriverError& error) {
    return error.status();
  }
}

double startAndStop() {
  CUcontext context = nullptr;
  check(driver().cuInit(0), "cuInit");
  check(driver().cuDevicePrimaryCtxRetain(&context, 0), "making a context");
  check(driver().cuCtxSetCurrent(context));
  check(driver().cuMemFree_v2(Gpu::allocate(1)));
  return 0;
}

double measure(const std::vector<std::string>& arguments) {
  const std::string& kind = arguments.at(0);
  if (kind == "start") {
    return startAndStop();
  }
  if (kind == "memory") {
    return takeMemory(named(memoryWays(), arguments.at(1)), std::stoull(arguments.at(2)));
  }
  const Gpu gpu;
  if (kind == "speed") {
    return gpu.nanosPerIteration();
  }
  if (kind == "launch" || kind == "pool") {
    const CallCost cost = kind == "launch" ? costOfEmptyLaunch(gpu) : costOfPooledAllocation(gpu);
    fmt::print("{}\n", cost.bare);
    return cost.limited;
  }
  const auto family = kind == "busy" ? busyLoads() : kind == "light" ? lightLoads() : fineLoads();
  const std::vector<double> ends =
      runRounds(Rig(gpu, std::stod(arguments.at(2))), named(family, arguments.at(1)),
                Nanos(std::stoll(arguments.at(3))));
  return kind == "fine" ? longestGap(ends) : roundsPerSecond(ends);
}

}  // namespace

int work(const std::vector<std::string>& arguments) {
  fmt::print("{}\n", measure(arguments));
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  return 0;
}

}  // namespace tranche::cli
