#include "loads/gpu.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "loads/kernels.h"

namespace tranche::loads {

const CudaTable& driver() {
  static const CudaTable kTable = [] {
    void* library = dlopen(CudaTable::kLibrary, RTLD_LAZY);
    if (library == nullptr) {
      throw std::runtime_error(std::string("no NVIDIA driver: ") + dlerror());
    }
    CudaTable table;
    table.bindAll([&](const char* name) { return dlsym(library, name); });
    return table;
  }();
  return kTable;
}

void check(CUresult status, std::string_view what) {
  if (status != CUDA_SUCCESS) {
    const char* name = nullptr;
    driver().cuGetErrorName(status, &name);
    throw DriverError(status, std::string(what) + " failed with " +
                                  (name == nullptr ? std::to_string(status) : name));
  }
}

Gpu::Gpu(CUdevice device) : device_(device) {
  const CudaTable& cu = driver();
  check(cu.cuInit(0), "cuInit");
  check(cu.cuDevicePrimaryCtxRetain(&context_, device), "making a context");
  check(cu.cuCtxSetCurrent(context_));
  check(cu.cuDeviceGetAttribute(&processors_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  check(cu.cuDeviceGetAttribute(&threadsPerProcessor_,
                                CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device));
  spin_ = load(spinPtx(), "spin");
  empty_ = load(globalsPtx(4), "empty");
}

CUstream Gpu::makeStream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "making a stream");
  return stream;
}

CUdeviceptr Gpu::allocate(uint64_t bytes) {
  CUdeviceptr address = 0;
  check(driver().cuMemAlloc_v2(&address, bytes), "an allocation");
  return address;
}

CUfunction Gpu::load(const std::string& ptx, const char* name) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(driver().cuModuleLoadData(&module, ptx.c_str()), "loading a module");
  check(driver().cuModuleGetFunction(&function, module, name));
  return function;
}

void Gpu::spin(uint32_t iterations, CUstream stream, Grid grid) const {
  constexpr int kBlock = 128;
  const int blocks = processors_ * (grid == Grid::Whole ? threadsPerProcessor_ / kBlock : 1);
  std::array<void*, 1> parameters{&iterations};
  check(driver().cuLaunchKernel(spin_, blocks, 1, 1, kBlock, 1, 1, 0, stream, parameters.data(),
                                nullptr),
        "a launch");
}

CUresult Gpu::launch(CUfunction function, CUstream stream) {
  uint32_t zero = 0;
  std::array<void*, 1> parameters{&zero};
  return driver().cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr);
}

double Gpu::nanosPerIteration() const {
  constexpr uint32_t kIterations = 4'000'000;
  Nanos quickest = Nanos::max();
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Nanos start = monotonicNow();
    spin(kIterations, nullptr);
    check(driver().cuCtxSynchronize());
    quickest = std::min(quickest, monotonicNow() - start);
  }
  return static_cast<double>(quickest.count()) / kIterations;
}

}  // namespace tranche::loads
