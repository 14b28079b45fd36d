// The CUDA runtime finds the driver's calls through these, not through dlsym.

#include "limiter/hooks/hook.h"
#include "limiter/loader/hook_index.h"

namespace tranche {
namespace {

template <auto Original, typename... Rest>
CUresult lookUp(const char* name, void** address, int version, cuuint64_t flags, Rest... rest) {
  const auto* driver = findLibrary<CudaTable>();
  if (driver == nullptr) {
    return CUDA_ERROR_NOT_FOUND;
  }
  const CUresult status = (driver->*Original)(name, address, version, flags, rest...);
  if (status == CUDA_SUCCESS) {
    *address = swapForHook(*address);
  }
  return status;
}

constexpr decltype(&cuGetProcAddress) kLookUp = lookUp<&CudaTable::cuGetProcAddress>;
constexpr decltype(&cuGetProcAddress_v2) kLookUpV2 = lookUp<&CudaTable::cuGetProcAddress_v2>;

}  // namespace

TRANCHE_EXPORT(cuGetProcAddress, kLookUp);
TRANCHE_EXPORT(cuGetProcAddress_v2, kLookUpV2);

}  // namespace tranche
