// Plain and managed allocations, arrays, and virtual-memory handles.

#include "limiter/hooks/hook.h"
#include "limiter/memory/estimates.h"

namespace tranche {
namespace {

using Kind = Allocations::Kind;
using Made = Allocations::Made;
using Handle = Handles::Handle;

CUresult allocate(const Call& call, Kind kind, uint64_t bytes, FunctionRef<Made()> made,
                  FunctionRef<void()> undo) {
  Context* context = bytes == 0 ? nullptr : call.process.contexts.current();
  return context == nullptr
             ? call.proceed()
             : call.process.allocations.allocate(*context, {kind, bytes, call.proceed, made, undo});
}

template <Kind K>
CUresult allocateLinear(const Call& call, CUdeviceptr* address, size_t bytes, auto... /*flags*/) {
  auto made = [&] { return Made{*address, bytes}; };
  return allocate(call, K, bytes, made, [&] { cuda().cuMemFree_v2(*address); });
}

CUresult allocatePitched(const Call& call, CUdeviceptr* address, size_t* pitch, size_t width,
                         size_t height, unsigned /*elementBytes*/) {
  constexpr uint64_t kWidestAlignment = 512;
  auto made = [&] { return Made{*address, *pitch * height}; };
  return allocate(call, Kind::Plain, times(roundUp(width, kWidestAlignment), height), made,
                  [&] { cuda().cuMemFree_v2(*address); });
}

CUresult freeLinear(const Call& call, CUdeviceptr address) {
  const CUresult status =
      call.process.allocations.free(address, Allocations::When::Now, call.proceed);
  // The address may have come from a pool.
  call.process.cards.forEach([](Card& card) { card.memory().afterSynchronise(); });
  return status;
}

template <typename Array>
CUresult allocateArray(const Call& call, Array* array, uint64_t bytes, const auto& destroy) {
  auto made = [&] { return Made{bitsOf(*array), bytes}; };
  return allocate(call, Kind::Array, bytes, made, [&] { destroy(*array); });
}

CUresult createArray3D(const Call& call, CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return allocateArray(call, array, shape == nullptr ? 0 : arrayBytes(*shape, 1),
                       cuda().cuArrayDestroy);
}

CUresult createArray(const Call& call, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (shape == nullptr) {
    return call.proceed();
  }
  const CUDA_ARRAY3D_DESCRIPTOR flat{shape->Width,  shape->Height,      0,
                                     shape->Format, shape->NumChannels, 0};
  return createArray3D(call, array, &flat);
}

CUresult createMipmap(const Call& call, CUmipmappedArray* array,
                      const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
  return allocateArray(call, array, shape == nullptr ? 0 : arrayBytes(*shape, levels),
                       cuda().cuMipmappedArrayDestroy);
}

CUresult destroyArray(const Call& call, const void* array) {
  return call.process.allocations.free(bitsOf(array), Allocations::When::Now, call.proceed);
}

CUresult createHandle(const Call& call, Handle* handle, size_t bytes,
                      const CUmemAllocationProp* where, unsigned long long /*flags*/) {
  const bool isOnCard = where != nullptr && where->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  return isOnCard ? call.process.handles.create(handle, bytes, where->location.id, call.proceed)
                  : call.proceed();
}

CUresult releaseHandle(const Call& call, Handle handle) {
  return call.process.handles.release(handle, call.proceed);
}

CUresult unmap(const Call& call, CUdeviceptr address, size_t bytes) {
  return call.process.handles.unmap(address, bytes, call.proceed);
}

CUresult proceedAnd(const Call& call, FunctionRef<void(Handles&)> note) {
  const CUresult status = call.proceed();
  if (status == CUDA_SUCCESS) {
    note(call.process.handles);
  }
  return status;
}

CUresult map(const Call& call, CUdeviceptr address, size_t bytes, size_t /*offset*/, Handle handle,
             unsigned long long /*flags*/) {
  return proceedAnd(call, [&](Handles& handles) { handles.noteMapping(address, bytes, handle); });
}

CUresult retainHandle(const Call& call, Handle* handle, void* address) {
  return proceedAnd(call, [&](Handles& handles) { handles.noteRetain(*handle, bitsOf(address)); });
}

CUresult exportHandle(const Call& call, void* shareable, Handle handle,
                      CUmemAllocationHandleType type, unsigned long long /*flags*/) {
  return proceedAnd(call, [&](Handles& handles) { handles.noteExport(handle, shareable, type); });
}

CUresult importHandle(const Call& call, Handle* handle, void* shareable,
                      CUmemAllocationHandleType type) {
  return proceedAnd(call, [&](Handles& handles) { handles.noteImport(*handle, shareable, type); });
}

}  // namespace

TRANCHE_HOOK(cuMemAlloc_v2, allocateLinear<Kind::Plain>);
TRANCHE_HOOK(cuMemAllocManaged, allocateLinear<Kind::Managed>);
TRANCHE_HOOK(cuMemAllocPitch_v2, allocatePitched);
TRANCHE_HOOK(cuMemFree_v2, freeLinear);
TRANCHE_HOOK(cuArrayCreate_v2, createArray);
TRANCHE_HOOK(cuArray3DCreate_v2, createArray3D);
TRANCHE_HOOK(cuArrayDestroy, destroyArray);
TRANCHE_HOOK(cuMipmappedArrayCreate, createMipmap);
TRANCHE_HOOK(cuMipmappedArrayDestroy, destroyArray);
TRANCHE_HOOK(cuMemCreate, createHandle);
TRANCHE_HOOK(cuMemRetainAllocationHandle, retainHandle);
TRANCHE_HOOK(cuMemRelease, releaseHandle);
TRANCHE_HOOK(cuMemMap, map);
TRANCHE_HOOK(cuMemUnmap, unmap);
TRANCHE_HOOK(cuMemExportToShareableHandle, exportHandle);
TRANCHE_HOOK(cuMemImportFromShareableHandle, importHandle);

}  // namespace tranche
