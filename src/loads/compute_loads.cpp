#include "loads/compute_loads.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/random.h"
#include "state/units.h"

namespace tranche::loads {
namespace {

using Grid = Gpu::Grid;
using Micros = std::chrono::microseconds;

void spinMany(const Rig& rig, int count, Nanos length, CUstream stream) {
  for (int i = 0; i < count; ++i) {
    rig.spin(length, stream);
  }
}

/// The host is busy, not asleep, so that its wake-up time is no part of the figure.
void think(Nanos length) {
  for (const Nanos end = monotonicNow() + length; monotonicNow() < end;) {
  }
}

template <int Count, int Microseconds>
Round kernels(const Rig& rig) {
  return [&] { spinMany(rig, Count, Micros(Microseconds), rig.stream()); };
}

Round mixed(const Rig& rig) {
  return [&] {
    spinMany(rig, 100, 20us, rig.stream());
    spinMany(rig, 1, 5ms, rig.stream());
    spinMany(rig, 20, 100us, rig.stream());
    spinMany(rig, 3, 1ms, rig.stream());
  };
}

/// One launch in hundreds is most of the work, and nothing sets it apart but its argument.
Round rareLong(const Rig& rig) {
  return [&] {
    spinMany(rig, 300, 10us, rig.stream());
    spinMany(rig, 1, 8ms, rig.stream());
  };
}

Round graph(const Rig& rig) {
  CUgraphExec exec = captureGraph(rig.stream(), [&](CUstream in) { spinMany(rig, 200, 50us, in); });
  return [&rig, exec] { check(driver().cuGraphLaunch(exec, rig.stream())); };
}

template <int Count, int Microseconds, Grid Size>
Round fourStreams(const Rig& rig) {
  const std::array streams{rig.stream(), Gpu::makeStream(), Gpu::makeStream(), Gpu::makeStream()};
  return [&rig, streams] {
    for (int i = 0; i < Count; ++i) {
      for (CUstream stream : streams) {
        rig.spin(Micros(Microseconds), stream, Size);
      }
    }
    check(driver().cuCtxSynchronize());
  };
}

Round perThreadStream(const Rig& rig) {
  return [&] {
    spinMany(rig, 100, 100us, CU_STREAM_PER_THREAD);
    check(driver().cuStreamSynchronize_ptsz(nullptr));
  };
}

Round deviceCopies(const Rig& rig) {
  constexpr uint64_t kBytes = 256 * kMiB;
  const CUdeviceptr from = Gpu::allocate(kBytes);
  const CUdeviceptr to = Gpu::allocate(kBytes);
  return [&rig, from, to] {
    for (int i = 0; i < 20; ++i) {
      check(driver().cuMemcpyDtoDAsync_v2(to, from, kBytes, rig.stream()));
      check(driver().cuMemsetD8Async(from, 0, kBytes, rig.stream()));
    }
  };
}

template <int Microseconds>
Round bursts(const Rig& rig) {
  return [&] {
    spinMany(rig, 30ms / Micros(Microseconds), Micros(Microseconds), rig.stream());
    check(driver().cuStreamSynchronize(rig.stream()));
    think(100ms);
  };
}

Round sparse(const Rig& rig) {
  return [&] {
    for (int i = 0; i < 100; ++i) {
      rig.spin(20us, rig.stream());
      check(driver().cuStreamSynchronize(rig.stream()));
      think(80us);
    }
  };
}

Round hostCopies(const Rig& rig) {
  constexpr uint64_t kBytes = 16 * kMiB;
  void* from = nullptr;
  check(driver().cuMemAllocHost_v2(&from, kBytes));
  const CUdeviceptr to = Gpu::allocate(kBytes);
  return [&rig, from, to] {
    for (int i = 0; i < 20; ++i) {
      check(driver().cuMemcpyHtoDAsync_v2(to, from, kBytes, rig.stream()));
      rig.spin(40us, rig.stream());
    }
  };
}

/// The same function and grid throughout, so nothing tells a limiter that the jump is coming.
Round jumping(const Rig& rig) {
  return [&rig, round = 0]() mutable {
    const bool isSlow = round++ % 300 >= 200;
    spinMany(rig, isSlow ? 1 : 100, isSlow ? 1000us : 5us, rig.stream());
  };
}

/// As eager PyTorch does, it leaves the card idle between kernels. Steps of one length would fall
/// in with a neighbour's slices, and then gain or lose a whole slice by a few microseconds.
Round hostBound(const Rig& rig) {
  return [&rig, step = 0]() mutable {
    for (int left = 60 + 20 * (step++ * 3 % 5); left > 0; --left) {
      rig.spin(5us, rig.stream());
      think(25us);
    }
  };
}

constexpr auto kNeighbourLoads = std::to_array<ComputeLoad>({
    {"host-bound", hostBound},
    {"batch", kernels<5, 1200>, 10},
    {"25us", kernels<400, 25>},
    {"2ms-steps", kernels<10, 200>},
});

constexpr auto kBusyLoads = std::to_array<ComputeLoad>({
    {"20us", kernels<500, 20>},
    {"150us", kernels<60, 150>},
    {"1ms", kernels<10, 1000>},
    {"25ms", kernels<1, 25000>},
    {"mixed", mixed},
    {"rare-long", rareLong},
    {"graph", graph},
    {"overlapping-streams", fourStreams<10, 1000, Grid::Sliver>},
    {"contending-streams", fourStreams<50, 20, Grid::Whole>},
    {"per-thread-stream", perThreadStream},
    {"deep-queue", kernels<5, 1000>, 40},
    {"device-copies", deviceCopies},
});

constexpr auto kLightLoads = std::to_array<ComputeLoad>({
    {"bursts-of-1ms", bursts<1000>},
    {"bursts-of-20us", bursts<20>},
    {"sparse-20us", sparse},
    {"host-copies", hostCopies},
});

constexpr auto kFineLoads = std::to_array<ComputeLoad>({
    {"20us", kernels<40, 20>, 200},
    {"1ms", kernels<1, 1000>, 200},
    {"5us-to-1ms", jumping, 200},
});

}  // namespace

std::span<const ComputeLoad> busyLoads() {
  return kBusyLoads;
}

std::span<const ComputeLoad> lightLoads() {
  return kLightLoads;
}

std::span<const ComputeLoad> fineLoads() {
  return kFineLoads;
}

std::span<const ComputeLoad> neighbourLoads() {
  return kNeighbourLoads;
}

std::vector<double> serveRequests(const Rig& rig, int kernels, Nanos length, Nanos rest,
                                  Nanos duration) {
  constexpr size_t kWarmUp = 3;
  Dice dice(1);
  std::vector<double> seconds;
  for (const Nanos end = monotonicNow() + duration;
       monotonicNow() < end || seconds.size() <= kWarmUp;) {
    const Nanos start = monotonicNow();
    spinMany(rig, kernels, length, rig.stream());
    check(driver().cuStreamSynchronize(rig.stream()));
    seconds.push_back(std::chrono::duration<double>(monotonicNow() - start).count());
    think(Nanos(dice.between(rest.count() / 2, rest.count() * 3 / 2)));
  }
  return {seconds.begin() + kWarmUp, seconds.end()};
}

std::vector<double> runRounds(const Rig& rig, const ComputeLoad& load, Nanos duration) {
  constexpr size_t kFewestRounds = 5;
  const Round round = load.prepare(rig);
  std::vector<CUevent> marks;
  for (const Nanos end = monotonicNow() + duration;
       monotonicNow() < end || marks.size() < kFewestRounds;) {
    round();
    check(driver().cuEventCreate(&marks.emplace_back(), 0));
    check(driver().cuEventRecord(marks.back(), rig.stream()));
    if (marks.size() > load.roundsAhead) {
      check(driver().cuEventSynchronize(marks[marks.size() - 1 - load.roundsAhead]));
    }
  }
  check(driver().cuCtxSynchronize());
  std::vector<double> ends;
  for (CUevent mark : marks) {
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, marks.front(), mark));
    ends.push_back(milliseconds / 1e3);
  }
  return ends;
}

double roundsPerSecond(std::span<const double> ends) {
  const auto early =
      static_cast<size_t>(std::ranges::lower_bound(ends, ends.back() / 4) - ends.begin());
  return slopeOf(ends.subspan(std::min(early, ends.size() - 2)));
}

double slopeOf(std::span<const double> ends) {
  const auto count = static_cast<double>(ends.size());
  const double meanTime = std::accumulate(ends.begin(), ends.end(), 0.0) / count;
  double covariance = 0;
  double variance = 0;
  for (double round = -(count - 1) / 2; const double time : ends) {
    covariance += round * (time - meanTime);
    variance += round * round;
    ++round;
  }
  return variance / covariance;
}

double longestGap(std::span<const double> ends) {
  double longest = 0;
  for (size_t i = 1; i < ends.size(); ++i) {
    longest = std::max(longest, ends[i] - ends[i - 1]);
  }
  return longest;
}

double shareOfCard(const Rig& rig, Nanos duration) {
  const ComputeLoad& load = *std::ranges::find(fineLoads(), "1ms", &ComputeLoad::name);
  const std::vector<double> ends = runRounds(rig, load, duration);
  std::vector<double> gaps(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), gaps.begin());
  return 100 * *std::min_element(gaps.begin() + 1, gaps.end()) * roundsPerSecond(ends);
}

}  // namespace tranche::loads
