#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "abi/tables.h"
#include "base/clock.h"

namespace tranche::loads {

class DriverError : public std::runtime_error {
 public:
  DriverError(CUresult status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  CUresult status() const { return status_; }

 private:
  CUresult status_;
};

/// The driver as an ordinary program finds it, through dlopen and dlsym. Throws if there is none.
const CudaTable& driver();

/// Throws a DriverError unless `status` is success.
void check(CUresult status, std::string_view what = "a CUDA call");

/// The primary context of one card, current on the calling thread, and kernels to run in it.
class Gpu {
 public:
  /// How much of the card a kernel's grid fills.
  enum class Grid { Sliver, Whole };

  explicit Gpu(CUdevice device = 0);

  CUdevice device() const { return device_; }
  CUcontext context() const { return context_; }

  static CUstream makeStream();
  static CUdeviceptr allocate(uint64_t bytes);
  static CUfunction load(const std::string& ptx, const char* name);

  /// Fixed arithmetic: a chain of `iterations` dependent steps in every thread.
  void spin(uint32_t iterations, CUstream stream, Grid grid = Grid::Sliver) const;
  CUfunction spinKernel() const { return spin_; }
  CUfunction emptyKernel() const { return empty_; }
  static CUresult launch(CUfunction function, CUstream stream = nullptr);

  /// What one iteration takes on this card, measured now.
  double nanosPerIteration() const;

 private:
  CUdevice device_;
  CUcontext context_ = nullptr;
  int processors_ = 0;
  int threadsPerProcessor_ = 0;
  CUfunction spin_ = nullptr;
  CUfunction empty_ = nullptr;
};

/// Records what `submit(stream)` does, and instantiates it.
template <typename Submit>
CUgraphExec captureGraph(CUstream stream, Submit submit) {
  CUgraph graph = nullptr;
  CUgraphExec exec = nullptr;
  check(driver().cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  submit(stream);
  check(driver().cuStreamEndCapture(stream, &graph), "the end of a capture");
  check(driver().cuGraphInstantiateWithFlags(&exec, graph, 0), "instantiating a graph");
  return exec;
}

}  // namespace tranche::loads
