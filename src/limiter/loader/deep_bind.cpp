#include "limiter/loader/deep_bind.h"

#include <dlfcn.h>

#include <atomic>

#include "base/elf_object.h"
#include "base/keep_errno.h"
#include "limiter/loader/driver.h"
#include "limiter/loader/hook_index.h"

namespace tranche {
namespace {

struct LoadCounts {
  uint64_t added = 0;
  uint64_t removed = 0;
  bool operator==(const LoadCounts&) const = default;
};

constinit std::atomic<bool> sawDeepBind;
constinit thread_local bool isRepointing = false;

// Guarded by the lock that forEachLoadedObject holds.
constinit LoadCounts repointedAt;
constinit size_t objectsRepointed = 0;

LoadCounts countsIn(const dl_phdr_info& info) {
  return {info.dlpi_adds, info.dlpi_subs};
}

/// Where an ordinary library's reference leads: to us, or to an interposer ahead of us.
void* firstDefinition(const char* name) {
  void* address = nullptr;
  forEachLoadedObject([&](const dl_phdr_info& info) {
    address = ElfObject(info).addressOf(name);
    return address == nullptr;
  });
  return address;
}

bool holdsPlainAddress(const Elf64_Rela& relocation) {
  const uint64_t type = ELF64_R_TYPE(relocation.r_info);
#if defined(__x86_64__)
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#else
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#endif
}

struct Drivers {
  const CudaTable* cuda;
  const NvmlTable* nvml;

  bool provide(const Hook& hook) const {
    const bool isLoaded = hook.name[0] == 'c' ? cuda != nullptr : nvml != nullptr;
    return isLoaded && hook.original() != nullptr;
  }
};

void repointImports(const ElfObject& object, const Drivers& drivers) {
  for (const auto relocations : {object.dataRelocations(), object.callRelocations()}) {
    for (const Elf64_Rela& relocation : relocations) {
      const char* name = holdsPlainAddress(relocation) ? object.importedName(relocation) : nullptr;
      if (name == nullptr) {
        continue;
      }
      const Hook* hook = hookNamed(name);
      if (hook != nullptr ? drivers.provide(*hook)
                          : sameName(name, "dlsym") || sameName(name, "dlopen")) {
        object.overwrite(*reinterpret_cast<uint64_t*>(object.base() + relocation.r_offset),
                         reinterpret_cast<uintptr_t>(firstDefinition(name)));
      }
    }
  }
}

/// Makes every later lookup in the driver find the hook, even one made by a constructor.
void repointExports(const ElfObject& object, const Drivers& drivers) {
  for (const Hook& hook : allHooks()) {
    Elf64_Sym* symbol = object.definition(hook.name);
    if (symbol != nullptr && drivers.provide(hook) &&
        object.addressOf(hook.name) == hook.original()) {
      object.overwrite(symbol->st_value,
                       reinterpret_cast<uintptr_t>(*hook.replacement) - object.base());
    }
  }
}

/// False if the set of objects changed meanwhile.
bool tryRepoint() {
  LoadCounts counts;
  bool isCurrent = false;
  forEachLoadedObject([&](const dl_phdr_info& info) {
    counts = countsIn(info);
    isCurrent = counts == repointedAt;
    return false;
  });
  if (isCurrent) {
    return true;
  }
  // dladdr waits for the loader's lock: after it, whatever was counted has been relocated.
  Dl_info unused{};
  dladdr(&sawDeepBind, &unused);
  const Drivers drivers{findLibrary<CudaTable>(), findLibrary<NvmlTable>()};

  size_t position = 0;
  forEachLoadedObject([&](const dl_phdr_info& info) {
    isCurrent = countsIn(info) == counts;
    if (!isCurrent) {
      return false;
    }
    if (counts.removed != repointedAt.removed) {
      objectsRepointed = 0;
    }
    repointedAt = counts;
    if (position++ == objectsRepointed) {
      ++objectsRepointed;
      repointImports(ElfObject(info), drivers);
      repointExports(ElfObject(info), drivers);
    }
    return true;
  });
  return isCurrent;
}

}  // namespace

void noteDeepBind() {
  sawDeepBind = true;
}

void repointDeepBoundObjects() {
  if (!sawDeepBind || isRepointing) {
    return;
  }
  const KeepErrno keep;
  isRepointing = true;
  while (!tryRepoint()) {
  }
  isRepointing = false;
}

}  // namespace tranche

// The C library's start-up code in every object calls this profiling hook, if there is one, after
// relocation and before the object's constructors. Nothing else lets us in at that moment.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] void __gmon_start__() {
  tranche::repointDeepBoundObjects();
}
