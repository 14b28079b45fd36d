#include "limiter/loader/hook_index.h"

#include <array>

#include "base/elf_object.h"
#include "base/hash.h"
#include "limiter/loader/driver.h"

// Each is defined by a TRANCHE_HOOK, so a row of the tables with no hook fails to link.
#define TRANCHE_DECLARE(name, ...) extern "C" void* const tranche_hook_##name;
TRANCHE_CUDA_HOOKED(TRANCHE_DECLARE)
TRANCHE_NVML_HOOKED(TRANCHE_DECLARE)

namespace tranche {
namespace {

template <typename Table, auto Member>
void* original() {
  const auto* table = findLibrary<Table>();
  return table == nullptr ? nullptr : (table->*Member).address();
}

#define TRANCHE_CUDA_ROW(name, ...) \
  Hook{#name, &tranche_hook_##name, original<CudaTable, &CudaTable::name>},
#define TRANCHE_NVML_ROW(name, ...) \
  Hook{#name, &tranche_hook_##name, original<NvmlTable, &NvmlTable::name>},

constexpr std::array kNvmlHooks{TRANCHE_NVML_HOOKED(TRANCHE_NVML_ROW)};
constexpr auto kHooks = std::to_array<Hook>(
    {TRANCHE_CUDA_HOOKED(TRANCHE_CUDA_ROW) TRANCHE_NVML_HOOKED(TRANCHE_NVML_ROW)});

}  // namespace

std::span<const Hook> allHooks() {
  return kHooks;
}

const Hook* hookNamed(const char* name) {
  const bool couldBeHooked =
      name != nullptr && ((name[0] == 'c' && name[1] == 'u') || (name[0] == 'n' && name[1] == 'v'));
  if (couldBeHooked) {
    for (const Hook& hook : kHooks) {
      if (sameName(hook.name, name)) {
        return &hook;
      }
    }
  }
  return nullptr;
}

void* swapForHook(void* address) {
  // CUTLASS looks the same call up before each of its launches.
  static constinit std::array<std::atomic<void*>, 16> lastUnhooked;
  std::atomic<void*>& unhooked = lastUnhooked[scramble(bitsOf(address)) % lastUnhooked.size()];
  if (unhooked.load(std::memory_order_relaxed) == address) {
    return address;
  }
  const std::span<const Hook> hooks = allHooks().first(kHooks.size() - kNvmlHooks.size());
  for (const Hook& hook : hooks) {
    if (hook.original() == address) {
      return *hook.replacement;
    }
  }
  // Reading every object is slow, and on most hosts the answer lies in the driver itself.
  static constinit std::atomic<bool> answersItself;
  if (answersItself.load(std::memory_order_relaxed)) {
    unhooked.store(address, std::memory_order_relaxed);
    return address;
  }
  void* const driversOwn = hookNamed("cuInit")->original();
  forEachLoadedObject([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    if (!object.contains(address)) {
      return true;
    }
    answersItself = object.contains(driversOwn);
    for (const Hook& hook : hooks) {
      if (object.addressOf(hook.name) == address && hook.original() != nullptr) {
        address = *hook.replacement;
      }
    }
    return false;
  });
  return address;
}

}  // namespace tranche
