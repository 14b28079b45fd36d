#include "limiter/loader/driver.h"

#include <dlfcn.h>

#include "base/elf_object.h"
#include "base/keep_errno.h"
#include "base/pages.h"
#include "limiter/loader/next.h"

namespace tranche {
namespace {

template <typename Table>
constexpr const char* kFirstCall = "cuInit";
template <>
constexpr const char* kFirstCall<NvmlTable> = "nvmlInit_v2";

// Spares the loader a search of the disk for a library that cannot be loaded yet.
bool isDefinedElsewhere(const char* name) {
  bool isDefined = false;
  forEachLoadedObject([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    isDefined = !object.isSelf() && object.definition(name) != nullptr;
    return !isDefined;
  });
  return isDefined;
}

}  // namespace

// Threads may race through this. Each fills a table of its own, and the first one stands.
template <typename Table>
const Table* detail::bindIfLoaded() {
  const KeepErrno keep;
  if (!isDefinedElsewhere(kFirstCall<Table>)) {
    return nullptr;
  }
  // The handle is never closed, which keeps the table's addresses good.
  void* handle = nextDlopen()(Table::kLibrary, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) {
    dlerror();
    return nullptr;
  }
  const ElfObject library(*static_cast<const link_map*>(handle));
  auto& table = makeImmortal<Table>();
  table.bindAll([&](const char* name) { return library.addressOf(name); });
  const Table* first = nullptr;
  return boundTable<Table>.compare_exchange_strong(first, &table) ? &table : first;
}

template const CudaTable* detail::bindIfLoaded();
template const NvmlTable* detail::bindIfLoaded();

void* findStub(const char* name) {
  bool isPastSelf = false;
  void* address = nullptr;
  forEachLoadedObject([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    address = isPastSelf ? object.addressOf(name) : nullptr;
    isPastSelf = isPastSelf || object.isSelf();
    return address == nullptr;
  });
  return address;
}

const NvmlTable* loadNvml() {
  if (findLibrary<NvmlTable>() == nullptr &&
      nextDlopen()(NvmlTable::kLibrary, RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    dlerror();
    return nullptr;
  }
  return findLibrary<NvmlTable>();
}

const NvmlTable* startNvml() {
  const NvmlTable* nvml = loadNvml();
  // No flags: the first start's hold for the whole process, and the program may use NVML too.
  return nvml != nullptr && nvml->nvmlInit_v2() == NVML_SUCCESS ? nvml : nullptr;
}

}  // namespace tranche
