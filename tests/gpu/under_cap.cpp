// What works on a real card of 4 GiB must work under a cap of 4 GiB. The same tests run on the
// simulated driver and on a card:
//
//     tranche run --memory 4Gi [--compute 10] -- under_cap

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <future>
#include <latch>
#include <map>
#include <thread>

#include "gpu/driver_fixture.h"
#include "loads/kernels.h"

namespace tranche::loads {
namespace {

constexpr uint64_t kCap = 4 * kGiB;
/// One fits under the cap, and two do not.
constexpr uint64_t kLarge = 2560 * kMiB;

class UnderCap : public DriverFixture {
 protected:
  void SetUp() override {
    size_t total = 0;
    check(cu.cuDeviceTotalMem_v2(&total, 0));
    ASSERT_EQ(total, kCap) << "run this under tranche run --memory 4Gi";
  }

  CUgraphExec scratchGraph(uint64_t bytes, CUstream stream) const {
    return captureGraph(stream, [&](CUstream captured) { useScratch(bytes, captured); });
  }

  CUresult tryAllocation(uint64_t bytes) const {
    CUdeviceptr address = 0;
    const CUresult status = cu.cuMemAlloc_v2(&address, bytes);
    check(cu.cuMemFree_v2(address));
    return status;
  }

  CUlibrary loadLibrary(const std::string& ptx) const {
    CUlibrary library = nullptr;
    check(cu.cuLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    return library;
  }

  CUkernel kernelOf(CUlibrary library) const {
    CUkernel kernel = nullptr;
    check(cu.cuLibraryGetKernel(&kernel, library, "empty"), "finding a kernel");
    return kernel;
  }

  const std::array<CUstream, 2> streams{Gpu::makeStream(), Gpu::makeStream()};
};

TEST_F(UnderCap, NoCallOfTheLimitersSpoilsACapture) {
  const Nvml nvml;
  // A real card allows each of these during a capture, in any mode and from any thread.
  const std::map<std::string, std::function<void()>> actions{
      {"cuMemGetInfo", freeBytes},
      {"NVML", [&] { nvml.usedOnCard(); }},
      {"a first launch", [&] { check(Gpu::launch(Gpu::load(stackPtx(64), "deep"), streams[1])); }},
      {"a library's first use",
       [&] {
         CUfunction function = nullptr;
         check(cu.cuKernelGetFunction(&function, kernelOf(loadLibrary(globalsPtx(4)))));
       }},
      {"a refusal",
       [&] {
         CUmemGenericAllocationHandle handle = 0;
         EXPECT_EQ(cu.cuMemCreate(&handle, kCap, &kExportable, 0), CUDA_ERROR_OUT_OF_MEMORY);
       }},
      {"launches until a reading is due", [&] {
         for (const Nanos end = monotonicNow() + 300ms; monotonicNow() < end;) {
           gpu.spin(30'000, streams[1]);
         }
       }}};
  CUdeviceptr pooled = 0;
  check(cu.cuMemAllocAsync(&pooled, kMiB, streams[1]));
  for (const auto& [name, action] : actions) {
    for (const auto mode : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL}) {
      for (const auto thread : {std::launch::deferred, std::launch::async}) {
        useScratch(kMiB, streams[0]);
        check(cu.cuStreamBeginCapture_v2(streams[0], mode));
        gpu.spin(1, streams[0]);
        std::async(thread, [&, &act = action] {
          check(cu.cuCtxSetCurrent(gpu.context()));
          act();
        }).get();
        CUgraph graph = nullptr;
        size_t nodes = 0;
        ASSERT_EQ(cu.cuStreamEndCapture(streams[0], &graph), CUDA_SUCCESS) << name;
        check(cu.cuGraphGetNodes(graph, nullptr, &nodes));
        EXPECT_EQ(nodes, 1) << name;
      }
    }
  }
  check(cu.cuMemFreeAsync(pooled, streams[1]));
}

TEST_F(UnderCap, AStreamGetsWhatAnotherIsAboutToFree) {
  for (CUstream freeing : {streams[0], CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    std::latch hasFreed(1);
    std::latch hasAllocated(1);
    const std::jthread other([&] {
      check(cu.cuCtxSetCurrent(gpu.context()));
      useScratch(kLarge, freeing);
      hasFreed.count_down();
      hasAllocated.wait();
      // Driver 580 hangs if a thread ends before it has waited for a free in its own stream.
      check(cu.cuStreamSynchronize(freeing));
    });
    hasFreed.wait();
    EXPECT_NO_THROW(useScratch(kLarge, streams[1]));
    hasAllocated.count_down();
    EXPECT_LT(pooledBytes(), kCap);
  }
}

TEST_F(UnderCap, MemoryFreedInStreamOrderServesAnyLaterRequest) {
  useScratch(kLarge, streams[0]);
  EXPECT_NO_THROW(useScratch(kLarge + 256 * kMiB, streams[0]));
  EXPECT_LT(pooledBytes(), kCap);
  check(cu.cuStreamDestroy_v2(streams[0]));
  EXPECT_EQ(tryAllocation(kLarge), CUDA_SUCCESS);
}

TEST_F(UnderCap, APoolThatIsReallyFullIsStillRefused) {
  CUdeviceptr held = 0;
  CUdeviceptr more = 0;
  check(cu.cuMemAllocAsync(&held, kLarge, streams[0]));
  useScratch(kMiB, streams[1]);
  EXPECT_EQ(cu.cuMemAllocAsync(&more, kLarge, streams[1]), CUDA_ERROR_OUT_OF_MEMORY);
  check(cu.cuMemFreeAsync(held, streams[0]));
}

TEST_F(UnderCap, GraphsShareWhatTheyFree) {
  const std::array graphs{scratchGraph(kLarge, streams[0]), scratchGraph(kLarge, streams[0]),
                          scratchGraph(kLarge + 256 * kMiB, streams[0])};
  for (const size_t spread : {1, 2}) {
    for (size_t launch = 0; launch < 6; ++launch) {
      EXPECT_EQ(cu.cuGraphLaunch(graphs[launch % 3], streams[launch % spread]), CUDA_SUCCESS);
      EXPECT_LT(graphBytes(), kCap);
    }
  }
  EXPECT_EQ(tryAllocation(kLarge), CUDA_SUCCESS);
}

TEST_F(UnderCap, AHeapThatNoKernelUsesTakesNothing) {
  check(cu.cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 2 * kCap));
  EXPECT_EQ(Gpu::launch(gpu.emptyKernel()), CUDA_SUCCESS);
  CUgraphExec graph = captureGraph(streams[0], [&](CUstream stream) { gpu.spin(1, stream); });
  EXPECT_EQ(cu.cuGraphLaunch(graph, streams[0]), CUDA_SUCCESS);
  EXPECT_EQ(tryAllocation(kLarge), CUDA_SUCCESS);
  size_t heap = 0;
  check(cu.cuCtxGetLimit(&heap, CU_LIMIT_MALLOC_HEAP_SIZE));
  EXPECT_EQ(heap, 2 * kCap);

  CUfunction greedy = Gpu::load(heapPtx(), "greedy");
  EXPECT_EQ(Gpu::launch(greedy), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(Gpu::launch(greedy), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(Gpu::launch(gpu.emptyKernel()), CUDA_SUCCESS);
}

TEST_F(UnderCap, ExportedMemoryCountsOnceWhileAnythingHoldsIt) {
  CUmemGenericAllocationHandle handle = 0;
  check(cu.cuMemCreate(&handle, kLarge, &kExportable, 0));
  const int original = exportDescriptor(handle);
  const int copy = dup(original);
  close(original);
  check(cu.cuMemRelease(handle));
  EXPECT_EQ(tryAllocation(kLarge), CUDA_ERROR_OUT_OF_MEMORY);

  check(cu.cuMemRelease(importDescriptor(copy)));
  EXPECT_EQ(tryAllocation(kLarge), CUDA_ERROR_OUT_OF_MEMORY);

  handle = importDescriptor(copy);
  close(copy);
  EXPECT_EQ(tryAllocation(kLarge), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(tryAllocation(512 * kMiB), CUDA_SUCCESS);
  check(cu.cuMemRelease(handle));
  EXPECT_EQ(tryAllocation(kLarge), CUDA_SUCCESS);
}

TEST_F(UnderCap, ALibraryMustFitAgainInTheNextContext) {
  CUkernel kernel = kernelOf(loadLibrary(globalsPtx(1536 * kMiB)));
  CUfunction function = nullptr;
  ASSERT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_SUCCESS);
  check(cu.cuDevicePrimaryCtxReset_v2(0));
  const Gpu next;
  Gpu::allocate(kLarge);
  EXPECT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(UnderCap, ALibraryMustAlsoFitInASecondContext) {
  CUkernel kernel = kernelOf(loadLibrary(globalsPtx(1792 * kMiB)));
  CUfunction function = nullptr;
  ASSERT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_SUCCESS);
  CUcontext second = nullptr;
  check(cu.cuCtxCreate_v2(&second, 0, 0));
  EXPECT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_ERROR_OUT_OF_MEMORY);
  check(cu.cuCtxDestroy_v2(second));
  EXPECT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_SUCCESS);
}

TEST_F(UnderCap, ALibraryFarPastTheCapStaysRefusedAndItsMemoryComesBack) {
  const Nvml nvml;
  Gpu::allocate(kLarge);
  const uint64_t before = nvml.usedByProcess();
  CUlibrary library = loadLibrary(unreadableGlobalsPtx(1536 * kMiB));
  CUkernel kernel = kernelOf(library);
  CUfunction function = nullptr;
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_EQ(Gpu::launch(reinterpret_cast<CUfunction>(kernel)), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_EQ(cu.cuLibraryGetKernel(&kernel, library, "empty"), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_LT(nvml.usedByProcess(), before + 64 * kMiB);
  }
  CUlibrary other = loadLibrary(globalsPtx(4));
  EXPECT_NE(other, library);
  EXPECT_EQ(cu.cuLibraryUnload(library), CUDA_SUCCESS);
  EXPECT_EQ(Gpu::launch(reinterpret_cast<CUfunction>(kernelOf(other))), CUDA_SUCCESS);
  EXPECT_EQ(tryAllocation(512 * kMiB), CUDA_SUCCESS);
}

TEST_F(UnderCap, ALibraryJustPastTheCapIsRefusedUntilThereIsRoom) {
  CUkernel kernel = kernelOf(loadLibrary(unreadableGlobalsPtx(64 * kMiB)));
  const CUdeviceptr ballast = Gpu::allocate(freeBytes() / kMiB / 2 * 2 * kMiB);
  CUfunction function = nullptr;
  EXPECT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_ERROR_OUT_OF_MEMORY);
  check(cu.cuMemFree_v2(ballast));
  EXPECT_EQ(cu.cuKernelGetFunction(&function, kernel), CUDA_SUCCESS);
}

TEST_F(UnderCap, AKernelThatWaitsForTheHostIsNotKeptWaiting) {
  // It may get the address of one of these, which the limiter knows to be harmless.
  std::array<CUmodule, 16> modules{};
  for (CUmodule& module : modules) {
    CUfunction function = nullptr;
    check(cu.cuModuleLoadData(&module, globalsPtx(4).c_str()));
    check(cu.cuModuleGetFunction(&function, module, "empty"));
    for (int launch = 0; launch < 5; ++launch) {
      check(Gpu::launch(function));
      check(cu.cuCtxSynchronize());
    }
  }
  std::ranges::for_each(modules, [&](CUmodule module) { check(cu.cuModuleUnload(module)); });
  CUfunction hold = Gpu::load(holdPtx(), "hold");
  void* pinned = nullptr;
  check(cu.cuMemAllocHost_v2(&pinned, sizeof(uint32_t)));
  std::array<void*, 1> parameters{static_cast<void*>(&pinned)};
  volatile uint32_t& flag = *static_cast<uint32_t*>(pinned);
  gpu.spin(1, streams[0]);
  check(cu.cuStreamSynchronize(streams[0]));
  for (const int kernels : {1, 30, 1}) {
    flag = 0;
    check(cu.cuLaunchKernel(hold, 1, 1, 1, 1, 1, 1, 0, streams[0], parameters.data(), nullptr));
    for (int launch = 0; launch < kernels; ++launch) {
      gpu.spin(kSomeMilliseconds / 4, streams[0]);
    }
    EXPECT_EQ(flag, 0) << "it gave up behind " << kernels;
    flag = 1;
    check(cu.cuStreamSynchronize(streams[0]));
  }
}

}  // namespace
}  // namespace tranche::loads
