#include <dlfcn.h>

#include "loads/memory_ways.h"
#include "programs/puppet.h"
#include "state/units.h"

namespace tranche::puppet {
namespace {

using loads::check;
using loads::driver;
using loads::Gpu;

std::vector<CUdeviceptr> allocations;

uint64_t mebibytes(const std::string& word) {
  return std::stoull(word) * kMiB;
}

Answer allocate(const Words& words) {
  allocations.push_back(Gpu::allocate(mebibytes(words.at(1))));
  return {CUDA_SUCCESS};
}

/// Answers with all that it could get.
Answer fill(const Words& /*words*/) {
  uint64_t taken = 0;
  for (const uint64_t bytes : {128 * kMiB, 2 * kMiB}) {
    for (CUdeviceptr address = 0; driver().cuMemAlloc_v2(&address, bytes) == CUDA_SUCCESS;) {
      allocations.push_back(address);
      taken += bytes;
    }
  }
  return {taken};
}

Answer freeAll(const Words& /*words*/) {
  for (const CUdeviceptr address : std::exchange(allocations, {})) {
    check(driver().cuMemFree_v2(address));
  }
  return {CUDA_SUCCESS};
}

Answer borrowFromPool(const Words& words) {
  CUdeviceptr address = 0;
  check(driver().cuMemAllocAsync(&address, mebibytes(words.at(1)), nullptr));
  check(driver().cuMemFreeAsync(address, nullptr));
  return {driver().cuCtxSynchronize()};
}

Answer borrowInOwnContext(const Words& words) {
  CUcontext context = nullptr;
  check(driver().cuCtxCreate_v2(&context, 0, gpu().device()));
  Gpu::allocate(mebibytes(words.at(1)));
  check(driver().cuCtxDestroy_v2(context));
  return {driver().cuCtxSetCurrent(gpu().context())};
}

Answer reset(const Words& /*words*/) {
  allocations.clear();
  return {driver().cuDevicePrimaryCtxReset_v2(gpu().device())};
}

Answer createOnCard(const Words& words) {
  CUmemAllocationProp where{};
  where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, std::stoi(words.at(1))};
  CUmemGenericAllocationHandle handle = 0;
  return {driver().cuMemCreate(&handle, mebibytes(words.at(2)), &where, 0)};
}

Answer takeByWay(const Words& words) {
  named(loads::memoryWays(), words.at(1)).take(gpu(), mebibytes(words.at(2)));
  return {CUDA_SUCCESS};
}

Answer allocateByNewCall(const Words& words) {
  const auto call = reinterpret_cast<decltype(&cuMemAlloc_v2)>(
      dlsym(dlopen(CudaTable::kLibrary, RTLD_LAZY), "cuMemAllocUnheardOf"));
  CUdeviceptr address = 0;
  return {call(&address, mebibytes(words.at(1)))};
}

/// Free, total, and the total by the other call.
Answer cudaFigures(const Words& /*words*/) {
  size_t free = 0;
  size_t total = 0;
  size_t deviceTotal = 0;
  check(driver().cuMemGetInfo_v2(&free, &total));
  check(driver().cuDeviceTotalMem_v2(&deviceTotal, gpu().device()));
  return {free, total, deviceTotal};
}

/// Free, total and used; then the same from the second version, and reserved.
Answer nvmlFigures(const Words& words) {
  void* library = dlopen(NvmlTable::kLibrary, RTLD_LAZY);
  NvmlTable nvml;
  nvml.bindAll([&](const char* name) { return dlsym(library, name); });
  nvmlDevice_t device = nullptr;
  nvmlMemory_t first{};
  nvmlMemory_v2_t second{};
  second.version = nvmlMemory_v2;
  nvml.nvmlInit_v2();
  nvml.nvmlDeviceGetHandleByIndex_v2(std::stoi(words.at(1)), &device);
  nvml.nvmlDeviceGetMemoryInfo(device, &first);
  nvml.nvmlDeviceGetMemoryInfo_v2(device, &second);
  return {first.free,   first.total, first.used,     second.free,
          second.total, second.used, second.reserved};
}

}  // namespace

Orders memoryOrders() {
  return {{"allocate", allocate},
          {"fill", fill},
          {"free", freeAll},
          {"borrow-from-pool", borrowFromPool},
          {"borrow-in-own-context", borrowInOwnContext},
          {"reset", reset},
          {"create-on-card", createOnCard},
          {"way", takeByWay},
          {"allocate-by-new-call", allocateByNewCall},
          {"cuda-figures", cudaFigures},
          {"nvml-figures", nvmlFigures}};
}

}  // namespace tranche::puppet
