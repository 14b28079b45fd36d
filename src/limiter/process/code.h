#pragma once

#include <array>
#include <atomic>

#include "base/flat_map.h"
#include "limiter/process/context.h"

namespace tranche {

/// The memory that running code takes with no allocation: modules and libraries, the threads'
/// stacks, and the heap. Much of it is taken at a function's first launch.
class Code {
 public:
  CUresult loadModule(Context& context, const CUmodule* module, uint64_t estimate, DriverCall call);
  /// A library takes nothing until a context uses it.
  void noteLibrary(CUlibrary library, uint64_t estimate);
  CUresult useLibrary(Context& context, CUlibrary library, DriverCall call);
  CUresult useKernel(Context& context, CUkernel kernel, DriverCall call);
  /// For a module or a library.
  CUresult unload(const void* owner, DriverCall call);
  CUresult setLimit(Context& context, CUlimit limit, size_t value, DriverCall call);

  /// Whether `work`, a function or a graph, has been launched on `place`, a queue,
  /// and so will take nothing new. Takes no lock, and may forget.
  bool isProven(const void* work, uint64_t place) const {
    const uint64_t key = proofKey(work, place);
    return proven_[key % proven_.size()].load(std::memory_order_relaxed) == key;
  }
  void prove(const void* work, uint64_t place) {
    const uint64_t key = proofKey(work, place);
    proven_[key % proven_.size()].store(key, std::memory_order_relaxed);
  }
  /// A handle may come to mean something else.
  void forgetProofs() {
    ++epoch_;
    LaunchCache::invalidateAll();
  }

  CUresult launch(Context& context, CUfunction function, DriverCall call);

  /// The stack that each thread of a function, or of a CUkernel, needs. Loads its code.
  CUresult findStackBytes(Context& context, CUfunction function, uint64_t& bytes);
  /// Makes a call that may grow the stacks to `stackBytes`, take the heap, and take `other` bytes.
  static CUresult run(Context& context, uint64_t stackBytes, uint64_t other, DriverCall call);

  void forget(const Context& context);

 private:
  struct Image {
    const void* owner;
    Context* context;
    uint64_t bytes;
  };

  uint64_t proofKey(const void* work, uint64_t place) const {
    return hashPair(bitsOf(work) + (epoch_.load(std::memory_order_relaxed) << 48U), place);
  }
  void charge(const Image& image);
  void forgetLaunches();

  Mutex mutex_;
  FlatMap<uint64_t> libraryEstimates_;
  FlatMap<Image> images_;
  FlatMap<bool> launched_;
  std::atomic<uint64_t> epoch_{0};
  std::array<std::atomic<uint64_t>, 16384> proven_{};
};

}  // namespace tranche
