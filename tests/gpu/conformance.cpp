// What the limiter assumes of the driver. The same tests run on the simulated one and on a card.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>
#include <future>

#include "loads/gpu.h"
#include "loads/kernels.h"
#include "state/units.h"

namespace tranche::loads {
namespace {

class Driver : public testing::Test {
 protected:
  Driver() : cu(driver()), start_(freeBytes()) {}
  ~Driver() override {
    cu.cuDevicePrimaryCtxReset_v2(0);
    cu.cuDevicePrimaryCtxRelease_v2(0);
  }

  static int64_t freeBytes() {
    size_t free = 0;
    size_t total = 0;
    check(driver().cuMemGetInfo_v2(&free, &total));
    return static_cast<int64_t>(free);
  }

  /// Since the test began.
  int64_t takenMiB() const { return (start_ - freeBytes()) / static_cast<int64_t>(kMiB); }

  CUevent record(CUstream stream) const {
    CUevent event = nullptr;
    check(cu.cuEventCreate(&event, 0));
    check(cu.cuEventRecord(event, stream));
    return event;
  }

  float millisecondsBetween(CUevent first, CUevent second) const {
    float milliseconds = 0;
    check(cu.cuEventSynchronize(second));
    check(cu.cuEventElapsedTime(&milliseconds, first, second));
    return milliseconds;
  }

  /// How a capture ends after another thread has queried another stream.
  CUresult captureBesideQuery(CUstreamCaptureMode queryMode) const {
    CUstream captured = Gpu::makeStream();
    CUstream other = Gpu::makeStream();
    CUgraph graph = nullptr;
    check(cu.cuStreamBeginCapture_v2(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    std::async(std::launch::async, [&] {
      cu.cuCtxSetCurrent(gpu.context());
      cu.cuThreadExchangeStreamCaptureMode(&queryMode);
      cu.cuStreamQuery(other);
    }).get();
    return cu.cuStreamEndCapture(captured, &graph);
  }

  const Gpu gpu;
  const CudaTable& cu;

 private:
  int64_t start_;
};

TEST_F(Driver, BacksAllocationsWithBlocksOfTwoMiB) {
  struct Case {
    uint64_t bytes;
    int64_t takenMiB;
  };
  for (const Case each : {Case{1, 2}, Case{600 * kKiB, 68}, Case{kMiB, 100}, Case{kMiB + 512, 200},
                          Case{2 * kMiB + 512, 400}, Case{5 * kMiB, 600}}) {
    std::array<CUdeviceptr, 100> addresses{};
    std::ranges::generate(addresses, [&] { return Gpu::allocate(each.bytes); });
    // The first block may be shared with a module's variables.
    EXPECT_NEAR(takenMiB(), each.takenMiB - 1, 1) << each.bytes;
    std::ranges::for_each(addresses, [&](CUdeviceptr address) { check(cu.cuMemFree_v2(address)); });
    EXPECT_EQ(takenMiB(), 0);
  }
}

TEST_F(Driver, AnswersOddRequests) {
  CUdeviceptr address = 0;
  EXPECT_EQ(cu.cuMemAlloc_v2(&address, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cu.cuMemAlloc_v2(&address, 1024 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cu.cuMemFree_v2(0), CUDA_SUCCESS);
  EXPECT_EQ(cu.cuMemFree_v2(0x1000), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Driver, GrowsAPoolInStepsAndShrinksItAtASynchronise) {
  CUdeviceptr small = 0;
  CUdeviceptr large = 0;
  CUmemoryPool pool = nullptr;
  cuuint64_t reserved = 0;
  check(cu.cuMemAllocAsync(&small, 1, nullptr));
  EXPECT_EQ(takenMiB(), 32);
  check(cu.cuMemAllocAsync(&large, 100 * kMiB, nullptr));
  check(cu.cuDeviceGetMemPool(&pool, 0));
  check(cu.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved));
  EXPECT_EQ(reserved, 128 * kMiB);
  check(cu.cuMemFreeAsync(small, nullptr));
  check(cu.cuMemFreeAsync(large, nullptr));
  EXPECT_EQ(takenMiB(), 128);
  check(cu.cuCtxSynchronize());
  EXPECT_EQ(takenMiB(), 0);
}

TEST_F(Driver, KeepsAReleasedHandleUntilItIsUnmapped) {
  constexpr uint64_t kBytes = 64 * kMiB;
  CUmemAllocationProp where{};
  where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  check(cu.cuMemCreate(&handle, kBytes, &where, 0));
  check(cu.cuMemAddressReserve(&address, kBytes, 0, 0, 0));
  check(cu.cuMemMap(address, kBytes, 0, handle, 0));
  check(cu.cuMemRelease(handle));
  EXPECT_EQ(takenMiB(), 64);
  check(cu.cuMemUnmap(address, kBytes));
  EXPECT_EQ(takenMiB(), 0);
}

TEST_F(Driver, TakesStacksAtOnceForEveryResidentThread) {
  int processors = 0;
  int threads = 0;
  check(cu.cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  check(cu.cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 0));
  check(cu.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 8 * kKiB));
  EXPECT_NEAR(takenMiB(), 7.0 * processors * threads / 1024, 2);
}

TEST_F(Driver, TakesTheHeapAtTheFirstLaunchThatNeedsIt) {
  check(cu.cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, kGiB));
  check(Gpu::launch(gpu.emptyKernel()));
  EXPECT_LT(takenMiB(), 16);
  CUfunction greedy = Gpu::load(heapPtx(), "greedy");
  const int64_t loaded = takenMiB();
  check(Gpu::launch(greedy));
  EXPECT_NEAR(takenMiB() - loaded, 1024, 16);
}

TEST_F(Driver, ReturnsADestroyedContextsMemory) {
  CUcontext context = nullptr;
  check(cu.cuCtxCreate_v2(&context, 0, 0));
  EXPECT_GT(takenMiB(), 100);
  Gpu::allocate(kGiB);
  check(cu.cuCtxDestroy_v2(context));
  EXPECT_EQ(takenMiB(), 0);
}

TEST_F(Driver, ShowsAnAllocationInNvmlAtOnce) {
  void* library = dlopen(NvmlTable::kLibrary, RTLD_LAZY);
  NvmlTable nvml;
  nvml.bindAll([&](const char* name) { return dlsym(library, name); });
  nvmlDevice_t device = nullptr;
  ASSERT_EQ(nvml.nvmlInit_v2(), NVML_SUCCESS);
  ASSERT_EQ(nvml.nvmlDeviceGetHandleByIndex_v2(0, &device), NVML_SUCCESS);
  auto listed = [&] {
    nvmlProcessInfo_t process{};
    unsigned count = 1;
    EXPECT_EQ(nvml.nvmlDeviceGetComputeRunningProcesses_v3(device, &count, &process), NVML_SUCCESS);
    return process.usedGpuMemory;
  };
  const uint64_t before = listed();
  Gpu::allocate(38 * kMiB);
  EXPECT_EQ(listed() - before, 38 * kMiB);
}

TEST_F(Driver, LooksUpOnlyItsExports) {
  auto lookUp = [&](const char* name, cuuint64_t flags) {
    void* address = nullptr;
    check(cu.cuGetProcAddress(name, &address, 11040, flags));
    return address;
  };
  EXPECT_EQ(lookUp("cuMemAlloc", 0), cu.cuMemAlloc_v2.address());
  EXPECT_EQ(lookUp("cuLaunchKernel", 0), cu.cuLaunchKernel.address());
  EXPECT_EQ(lookUp("cuLaunchKernel", CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM),
            cu.cuLaunchKernel_ptsz.address());
}

TEST_F(Driver, LetsOnlyARelaxedThreadQueryDuringACapture) {
  EXPECT_EQ(captureBesideQuery(CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_SUCCESS);
  EXPECT_EQ(captureBesideQuery(CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(Driver, RunsAStreamsKernelsInTurnAndSmallGridsSideBySide) {
  constexpr uint32_t kIterations = 40'000'000;
  const std::array streams{Gpu::makeStream(), Gpu::makeStream()};
  gpu.spin(kIterations, streams[0]);
  CUevent start = record(streams[0]);
  gpu.spin(kIterations, streams[0]);
  CUevent afterOne = record(streams[0]);
  check(cu.cuStreamWaitEvent(streams[1], afterOne, 0));
  gpu.spin(kIterations, streams[0]);
  gpu.spin(kIterations, streams[1]);
  CUevent afterBoth = record(streams[1]);
  EXPECT_NEAR(millisecondsBetween(start, afterBoth) / millisecondsBetween(start, afterOne), 2, 0.2);
}

TEST_F(Driver, FinishesAStreamThatAnotherHasLongBeenWaitingFor) {
  const std::array streams{Gpu::makeStream(), Gpu::makeStream()};
  for (int i = 0; i < 200; ++i) {
    gpu.spin(30'000, streams[0]);
  }
  check(cu.cuStreamWaitEvent(streams[1], record(streams[0]), 0));
  EXPECT_EQ(cu.cuStreamSynchronize(streams[1]), CUDA_SUCCESS);
}

TEST_F(Driver, MovesData) {
  const std::array<uint8_t, 4> sent{1, 2, 3, 4};
  std::array<uint8_t, 4> received{};
  const CUdeviceptr from = Gpu::allocate(4);
  const CUdeviceptr to = Gpu::allocate(4);
  check(cu.cuMemcpyHtoD_v2(from, sent.data(), 4));
  check(cu.cuMemsetD8_v2(from, 9, 1));
  check(cu.cuMemcpyDtoD_v2(to, from, 4));
  check(cu.cuMemcpyDtoH_v2(received.data(), to, 4));
  EXPECT_EQ(received, (std::array<uint8_t, 4>{9, 2, 3, 4}));
}

}  // namespace
}  // namespace tranche::loads
