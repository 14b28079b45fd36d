#include "loads/call_costs.h"

#include <algorithm>
#include <array>

#include "state/units.h"

namespace tranche::loads {
namespace {

/// The median of several runs, each long enough to hold a limiter's periodic work.
template <typename Step>
double costOf(CUstream stream, Step step) {
  constexpr int kSteps = 10'000;
  std::array<Nanos, 9> runs{};
  for (Nanos& run : runs) {
    const Nanos start = monotonicNow();
    for (int i = 0; i < kSteps; ++i) {
      step();
    }
    check(driver().cuStreamSynchronize(stream));
    run = monotonicNow() - start;
  }
  std::ranges::sort(runs);
  return static_cast<double>(runs[runs.size() / 2].count()) / kSteps;
}

}  // namespace

double costOfEmptyLaunch(const Gpu& gpu) {
  CUstream stream = Gpu::makeStream();
  return costOf(stream, [&] { check(Gpu::launch(gpu.emptyKernel(), stream)); });
}

double costOfPooledAllocation(const Gpu& gpu) {
  const CudaTable& cu = driver();
  CUstream stream = Gpu::makeStream();
  CUmemoryPool pool = nullptr;
  cuuint64_t keep = UINT64_MAX;
  check(cu.cuDeviceGetDefaultMemPool(&pool, gpu.device()));
  check(cu.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep));
  return costOf(stream, [&] {
    CUdeviceptr address = 0;
    check(cu.cuMemAllocAsync(&address, kMiB, stream));
    check(cu.cuMemFreeAsync(address, stream));
  });
}

}  // namespace tranche::loads
