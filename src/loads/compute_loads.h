#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "loads/gpu.h"

namespace tranche::loads {

/// A card with one stream, and the speed of a bare run: so that kernels can be sized in time
/// while the work in them stays fixed.
class Rig {
 public:
  Rig(const Gpu& gpu, double nanosPerIteration)
      : gpu_(gpu), nanosPerIteration_(nanosPerIteration) {}

  const Gpu& gpu() const { return gpu_; }
  CUstream stream() const { return stream_; }

  void spin(Nanos length, CUstream stream, Gpu::Grid grid = Gpu::Grid::Sliver) const {
    gpu_.spin(static_cast<uint32_t>(static_cast<double>(length.count()) / nanosPerIteration_),
              stream, grid);
  }

 private:
  const Gpu& gpu_;
  double nanosPerIteration_;
  CUstream stream_ = Gpu::makeStream();
};

/// Submits the same work each time. What is not on the rig's stream it waits for itself.
using Round = std::function<void()>;

struct ComputeLoad {
  std::string_view name;
  Round (*prepare)(const Rig& rig);
  /// How many rounds are kept in the queue.
  size_t roundsAhead = 0;
};

/// Loads that would keep the card busy all the time.
std::span<const ComputeLoad> busyLoads();
/// Loads that need less than 30% of it.
std::span<const ComputeLoad> lightLoads();
/// Busy loads whose rounds take a millisecond at most, so that a pause shows between two.
std::span<const ComputeLoad> fineLoads();
/// Further loads for runs of several tenants.
std::span<const ComputeLoad> neighbourLoads();

/// The seconds that each request took. A request is `kernels` of `length` and a wait for them; the
/// rest between two varies by half either way. The first few are left out.
std::vector<double> serveRequests(const Rig& rig, int kernels, Nanos length, Nanos rest,
                                  Nanos duration);

/// When each round ended, by the card's clock, in seconds from the start.
std::vector<double> runRounds(const Rig& rig, const ComputeLoad& load, Nanos duration);

/// The slope of a line through the rounds after the first quarter of the time, which is left to
/// whatever credit the limiter starts with.
double roundsPerSecond(std::span<const double> ends);

/// The same through all of them.
double slopeOf(std::span<const double> ends);

double longestGap(std::span<const double> ends);

/// The percent of the card's time that a busy load gets. There is no bare run to go by, so a
/// kernel's length is taken from two that ran back to back.
double shareOfCard(const Rig& rig, Nanos duration);

}  // namespace tranche::loads
