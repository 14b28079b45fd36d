#include "bench/worker.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <iostream>

#include "loads/call_costs.h"
#include "loads/compute_loads.h"
#include "loads/memory_ways.h"
#include "nvml/inventory.h"
#include "util/failure.h"

namespace tranche::bench {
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

void printLine(double number) {
  fmt::print("{}\n", number);
  std::fflush(stdout);
}

struct Cue {
  Nanos origin;
  Nanos start;
  Nanos end;
};

/// Says that it is ready, and returns at the start that it is then given.
Cue awaitCue() {
  printLine(0);
  std::array<int64_t, 3> times{};
  if (!(std::cin >> times[0] >> times[1] >> times[2])) {
    fail("no cue came");
  }
  const Cue cue{Nanos(times[0]), Nanos(times[1]), Nanos(times[2])};
  sleepFor(std::max(cue.start - monotonicNow(), 0ns));
  return cue;
}

/// Prints how many there are and all but the last, which it returns.
double listOf(const std::vector<double>& numbers) {
  printLine(static_cast<double>(numbers.size()));
  std::for_each(numbers.begin(), numbers.end() - 1, printLine);
  return numbers.back();
}

double runOnCue(const Rig& rig, const ComputeLoad& load) {
  const Cue cue = awaitCue();
  std::vector<double> ends = runRounds(rig, load, cue.end - monotonicNow());
  const double shift =
      std::chrono::duration<double>(monotonicNow() - cue.origin).count() - ends.back();
  std::ranges::for_each(ends, [&](double& end) { end += shift; });
  return listOf(ends);
}

double serve(const Rig& rig, int kernels, Nanos length, Nanos rest) {
  const Cue cue = awaitCue();
  return listOf(serveRequests(rig, kernels, length, rest, cue.end - monotonicNow()));
}

/// The card's number in NVML, the size that it seems to have, and how taking all of that ends.
double probeMemory(const Gpu& gpu) {
  CUuuid uuid{};
  size_t total = 0;
  CUdeviceptr address = 0;
  check(driver().cuDeviceGetUuid(&uuid, gpu.device()));
  check(driver().cuDeviceTotalMem_v2(&total, gpu.device()));
  printLine(Inventory(Hardware::Real).find(std::bit_cast<CardId>(uuid).text()).index);
  printLine(static_cast<double>(total));
  return driver().cuMemAlloc_v2(&address, total);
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
  if (kind == "probe-memory" || kind == "probe-compute") {
    return kind == "probe-memory" ? probeMemory(gpu)
                                  : shareOfCard(Rig(gpu, gpu.nanosPerIteration()), 2s);
  }
  if (kind == "launch" || kind == "pool") {
    const CallCost cost = kind == "launch" ? costOfEmptyLaunch(gpu) : costOfPooledAllocation(gpu);
    printLine(cost.bare);
    return cost.limited;
  }
  const Rig rig(gpu, std::stod(arguments.at(2)));
  if (kind == "serve") {
    return serve(rig, std::stoi(arguments.at(1)), Nanos(std::stoll(arguments.at(3))),
                 Nanos(std::stoll(arguments.at(4))));
  }
  const auto family = kind == "light" ? lightLoads() : kind == "fine" ? fineLoads() : busyLoads();
  const std::string& name = arguments.at(1);
  const bool isNeighbour = std::ranges::count(neighbourLoads(), name, &ComputeLoad::name) != 0;
  const ComputeLoad& load = named(isNeighbour ? neighbourLoads() : family, name);
  if (kind == "on-cue") {
    return runOnCue(rig, load);
  }
  const std::vector<double> ends = runRounds(rig, load, Nanos(std::stoll(arguments.at(3))));
  return kind == "fine" ? longestGap(ends) : roundsPerSecond(ends);
}

}  // namespace

int work(const std::vector<std::string>& arguments) {
  printLine(measure(arguments));
  while (std::getchar() != EOF) {
  }
  return 0;
}

}  // namespace tranche::bench
