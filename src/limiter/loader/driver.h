// The real driver libraries. We never load libcuda: we find the copy that the program loaded.
#pragma once

#include <atomic>
#include <type_traits>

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

/// The first definition of `name` in an object that was loaded after us, or null.
void* findStub(const char* name);

/// For a hooked call that has no driver to go to. A library may export stubs under the driver's
/// names, which load it at their first call. Our exports hide those, so the call is handed on.
template <typename Table, typename... Args>
auto callStub(const char* name, Args... args) {
  Entry<std::remove_const_t<decltype(Table::kMissing)>(Args...), Table::kMissing> stub;
  stub.bind(findStub(name));
  return stub(args...);
}

/// These return null if NVML is missing, or will not start. They call the loader.
const NvmlTable* loadNvml();
const NvmlTable* startNvml();

}  // namespace tranche
