#include "limiter/memory/pools.h"

#include "limiter/captures.h"
#include "state/units.h"

namespace tranche {
namespace {

CUmemoryPool poolOf(uint64_t key) {
  return reinterpret_cast<CUmemoryPool>(key);
}

uint64_t attribute(CUmemoryPool pool, CUmemPool_attribute which, uint64_t ifUnknown) {
  cuuint64_t bytes = 0;
  return cuda().cuMemPoolGetAttribute(pool, which, &bytes) == CUDA_SUCCESS ? bytes : ifUnknown;
}

}  // namespace

void Pools::add(CUmemoryPool pool, bool isManaged) {
  const Lock lock(mutex_);
  pools_[bitsOf(pool)].isManaged = isManaged;
}

bool Pools::has(CUmemoryPool pool) {
  const Lock lock(mutex_);
  return pools_.find(bitsOf(pool)) != nullptr;
}

void Pools::remove(CUmemoryPool pool) {
  const Lock lock(mutex_);
  if (const std::optional<Pool> removed = pools_.take(bitsOf(pool))) {
    lastSeen_ = 0;
    total_ -= removed->charged;
    // Allocations may outlive their pool.
    removed->isManaged ? account_.remove({.unlisted = removed->charged})
                       : account_.removeUnconfirmed(removed->charged);
  }
}

bool Pools::resize(Pool& pool, uint64_t bytes) {
  if (bytes == pool.charged) {
    return false;
  }
  lastSeen_ = 0;
  const uint64_t change = std::max(bytes, pool.charged) - std::min(bytes, pool.charged);
  const Charge charge = pool.isManaged ? Charge{.unlisted = change} : Charge{.listed = change};
  bytes > pool.charged ? account_.add(charge) : account_.remove(charge);
  total_ += bytes - std::exchange(pool.charged, bytes);
  return true;
}

CUmemoryPool Pools::current(CUdevice device) {
  CUmemoryPool pool = current_.load(std::memory_order_relaxed);
  if (pool == nullptr && cuda().cuDeviceGetMemPool(&pool, device) == CUDA_SUCCESS) {
    current_ = pool;
  }
  return pool;
}

uint64_t Pools::refresh(CUmemoryPool pool) {
  // Each allocation asks this, and is spared the two changes of capture mode.
  cuuint64_t bytes = 0;
  auto ask = [&](const CudaTable& driver) {
    return driver.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
  };
  if (Captures::whileNone(ask) == CUDA_SUCCESS &&
      lastSeen_.load(std::memory_order_relaxed) == hashPair(bitsOf(pool), bytes)) {
    return 0;
  }
  const Lock lock(mutex_);
  Pool& known = pools_[bitsOf(pool)];
  const uint64_t before = known.charged;
  resize(known, attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, before));
  lastSeen_ = hashPair(bitsOf(pool), known.charged);
  return minusOrZero(known.charged, before);
}

bool Pools::refreshAll() {
  const Lock lock(mutex_);
  bool hasChanged = false;
  pools_.forEach([&](uint64_t key, Pool& pool) {
    hasChanged |=
        resize(pool, attribute(poolOf(key), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, pool.charged));
  });
  if (cuuint64_t bytes = 0;
      graphDevice_ != kNoDevice &&
      cuda().cuDeviceGetGraphMemAttribute(graphDevice_, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                                          &bytes) == CUDA_SUCCESS) {
    hasChanged |= resize(graphMemory_, bytes);
  }
  return hasChanged;
}

void Pools::trim() {
  if (!holdAnything()) {
    return;
  }
  {
    const Lock lock(mutex_);
    pools_.forEach([](uint64_t key, Pool&) { cuda().cuMemPoolTrimTo(poolOf(key), 0); });
    if (graphMemory_.charged != 0) {
      cuda().cuDeviceGraphMemTrim(graphDevice_);
      noteTrim();
    }
  }
  refreshAll();
}

uint64_t Pools::graphBytes() {
  const Lock lock(mutex_);
  return graphMemory_.charged;
}

uint64_t Pools::idleBytes(CUmemoryPool pool) {
  return minusOrZero(attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 0),
                     attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 0));
}

}  // namespace tranche
