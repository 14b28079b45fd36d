#pragma once

#include <array>
#include <atomic>
#include <span>

#include "base/flat_map.h"
#include "limiter/metering/kernel_role.h"
#include "limiter/metering/launch_cache.h"
#include "limiter/process/images.h"
#include "limiter/process/place.h"

namespace tranche {

/// The memory that running code takes with no allocation: the threads' stacks, and the heap. Much
/// of it is taken at a function's first launch.
class Code {
 public:
  /// What a first launch, or a graph, may take.
  struct Needs {
    /// Those that have not been run yet.
    std::span<const CUfunction> functions;
    /// For each thread.
    uint64_t stackBytes = 0;
    uint64_t otherBytes = 0;
    /// It holds its stream until the host has queued more, so the host must not stop to read NVML.
    bool waitsForHost = false;
  };

  explicit Code(Images& images) : images_(images) {}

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
  /// The same, for the handles of functions.
  void forgetLaunches();

  CUresult launch(Context& context, const KernelLaunch& kernel, DriverCall call);
  /// Images::useKernel, with no lock from the second time on.
  CUresult useKernel(Context& context, CUkernel kernel, DriverCall call);
  /// Whether useKernel has nothing to do in the current context. May forget. PyTorch asks about its
  /// kernels a thousand times in a step of training, so this touches as little as a launch does.
  static bool isLoaded(CUkernel kernel) {
    return LaunchCache::admit(loadedKey(kernel, presumedContext()));
  }

  /// From the function's name, as of its first launch. The driver gives the address of a function
  /// that was unloaded to another, which must not be taken to cost the same.
  uint32_t tagOf(CUfunction function) const {
    return tags_[slotOf(function)].load(std::memory_order_relaxed);
  }

  /// Finds the stack that each thread needs. Loads a CUkernel, and gives its function in its place.
  CUresult findStackBytes(Context& context, CUfunction& function, uint64_t& bytes);
  static CUresult run(Context& context, const Needs& needs, DriverCall call);

 private:
  static constexpr size_t kTags = 32768;

  static LaunchCache::Key loadedKey(CUkernel kernel, CUcontext context) {
    // No launch has that many threads.
    return LaunchCache::keyOf(kernel, UINT64_MAX, bitsOf(context));
  }
  /// Two functions that meet in a slot are only timed once more.
  static size_t slotOf(CUfunction function) { return scramble(bitsOf(function)) % kTags; }
  uint64_t proofKey(const void* work, uint64_t place) const {
    return hashPair(bitsOf(work) + (epoch_.load(std::memory_order_relaxed) << 48U), place);
  }

  Images& images_;
  Mutex mutex_;
  FlatMap<bool> launched_;
  std::atomic<uint64_t> epoch_{0};
  std::array<std::atomic<uint64_t>, 16384> proven_{};
  std::array<std::atomic<uint32_t>, kTags> tags_{};
};

}  // namespace tranche
