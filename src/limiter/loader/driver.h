// The real driver libraries. We never load libcuda: we find the copy that the program loaded.
#pragma once

#include <atomic>

#include "abi/tables.h"

namespace tranche {

namespace detail {
template <typename Table>
inline constinit std::atomic<const Table*> boundTable{nullptr};

template <typename Table>
const Table* bindIfLoaded();
}  // namespace detail

/// Null until findLibrary has found it.
template <typename Table>
const Table* boundLibrary() {
  return detail::boundTable<Table>.load(std::memory_order_acquire);
}

/// Null until the program has loaded the library. May call the loader, so never under a lock.
template <typename Table>
const Table* findLibrary() {
  const Table* table = boundLibrary<Table>();
  return table != nullptr ? table : detail::bindIfLoaded<Table>();
}

/// For code that a CUDA hook has led to, where the driver is known to be there.
inline const CudaTable& cuda() {
  return *boundLibrary<CudaTable>();
}

/// Loads and starts NVML, or returns null. Calls the loader.
const NvmlTable* startNvml();

}  // namespace tranche
