#include "loads/call_costs.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "base/elf_object.h"
#include "state/units.h"

namespace tranche::loads {
namespace {

/// Read from the driver's symbol table, where no limiter has a say.
CudaTable unhookedDriver() {
  const ElfObject library(*static_cast<const link_map*>(dlopen(CudaTable::kLibrary, RTLD_LAZY)));
  CudaTable table;
  table.bindAll([&](const char* name) { return library.addressOf(name); });
  return table;
}

/// The mean over pairs of runs, less the tenth at each end that the host disturbed most.
template <typename Step>
CallCost costOf(CUstream stream, Step step) {
  constexpr int kSteps = 1000;
  auto run = [&](const CudaTable& cu) {
    const Nanos start = monotonicNow();
    for (int i = 0; i < kSteps; ++i) {
      step(cu);
    }
    check(cu.cuStreamSynchronize(stream));
    return static_cast<double>((monotonicNow() - start).count()) / kSteps;
  };
  const CudaTable unhooked = unhookedDriver();
  std::array<CallCost, 400> pairs{};
  for (CallCost& pair : pairs) {
    pair.limited = run(driver());
    pair.bare = run(unhooked);
  }
  std::ranges::sort(pairs, {}, [](const CallCost& pair) { return pair.limited / pair.bare; });
  const auto kept = std::span(pairs).subspan(pairs.size() / 10, pairs.size() * 8 / 10);
  CallCost mean{0, 0};
  for (const CallCost& pair : kept) {
    mean.bare += pair.bare / static_cast<double>(kept.size());
    mean.limited += pair.limited / static_cast<double>(kept.size());
  }
  return mean;
}

}  // namespace

CallCost costOfEmptyLaunch(const Gpu& gpu) {
  CUstream stream = Gpu::makeStream();
  uint32_t zero = 0;
  std::array<void*, 1> parameters{&zero};
  return costOf(stream, [&](const CudaTable& cu) {
    check(cu.cuLaunchKernel(gpu.emptyKernel(), 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(),
                            nullptr));
  });
}

CallCost costOfPooledAllocation(const Gpu& gpu) {
  CUstream stream = Gpu::makeStream();
  CUmemoryPool pool = nullptr;
  cuuint64_t keep = UINT64_MAX;
  check(driver().cuDeviceGetDefaultMemPool(&pool, gpu.device()));
  check(driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep));
  return costOf(stream, [&](const CudaTable& cu) {
    CUdeviceptr address = 0;
    check(cu.cuMemAllocAsync(&address, kMiB, stream));
    check(cu.cuMemFreeAsync(address, stream));
  });
}

}  // namespace tranche::loads
