#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>

#include "loads/gpu.h"
#include "state/units.h"

namespace tranche::loads {

/// NVML's figures for the first card, on which this is the only process but for a server of MPS.
class Nvml {
 public:
  Nvml() {
    void* library = dlopen(NvmlTable::kLibrary, RTLD_LAZY);
    calls_.bindAll([&](const char* name) { return dlsym(library, name); });
    EXPECT_EQ(calls_.nvmlInit_v2(), NVML_SUCCESS);
    EXPECT_EQ(calls_.nvmlDeviceGetHandleByIndex_v2(0, &device_), NVML_SUCCESS);
  }

  uint64_t usedOnCard() const {
    nvmlMemory_t memory{};
    EXPECT_EQ(calls_.nvmlDeviceGetMemoryInfo(device_, &memory), NVML_SUCCESS);
    return memory.used;
  }

  uint64_t usedByProcess() const {
    std::array<nvmlProcessInfo_t, 2> rows{};
    unsigned count = rows.size();
    EXPECT_EQ(calls_.listProcesses(device_, &count, rows.data()), NVML_SUCCESS);
    return rows[0].usedGpuMemory + rows[1].usedGpuMemory;
  }

 private:
  NvmlTable calls_;
  nvmlDevice_t device_ = nullptr;
};

/// A fresh context for each test, on a real driver or the simulated one.
class DriverFixture : public testing::Test {
 protected:
  /// Iterations of the spin kernel.
  static constexpr uint32_t kSomeMilliseconds = 4'000'000;
  static constexpr CUmemAllocationProp kExportable{CU_MEM_ALLOCATION_TYPE_PINNED,
                                                   CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                                   {CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                                   nullptr,
                                                   {}};

  ~DriverFixture() override {
    cu.cuCtxSynchronize();
    cu.cuDeviceGraphMemTrim(0);
    cu.cuDevicePrimaryCtxReset_v2(0);
    cu.cuDevicePrimaryCtxRelease_v2(0);
  }

  static int64_t freeBytes() {
    size_t free = 0;
    size_t total = 0;
    check(driver().cuMemGetInfo_v2(&free, &total));
    return static_cast<int64_t>(free);
  }

  CUmemoryPool defaultPool() const {
    CUmemoryPool pool = nullptr;
    check(cu.cuDeviceGetMemPool(&pool, 0));
    return pool;
  }

  uint64_t pooledBytes() const {
    cuuint64_t bytes = 0;
    check(cu.cuMemPoolGetAttribute(defaultPool(), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes));
    return bytes;
  }

  uint64_t graphBytes() const {
    cuuint64_t bytes = 0;
    check(cu.cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes));
    return bytes;
  }

  /// Allocates, keeps the stream busy, and frees.
  void useScratch(uint64_t bytes, CUstream stream, uint32_t iterations = kSomeMilliseconds) const {
    CUdeviceptr address = 0;
    check(cu.cuMemAllocAsync(&address, bytes, stream), "a stream-ordered allocation");
    gpu.spin(iterations, stream);
    check(cu.cuMemFreeAsync(address, stream));
  }

  int exportDescriptor(CUmemGenericAllocationHandle handle) const {
    int descriptor = -1;
    check(
        cu.cuMemExportToShareableHandle(&descriptor, handle, kExportable.requestedHandleTypes, 0));
    return descriptor;
  }

  CUmemGenericAllocationHandle importDescriptor(intptr_t descriptor) const {
    CUmemGenericAllocationHandle handle = 0;
    check(cu.cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(descriptor),
                                            kExportable.requestedHandleTypes));
    return handle;
  }

  const Gpu gpu;
  const CudaTable& cu = driver();
};

}  // namespace tranche::loads
