// Modules, libraries and executable graphs.

#include <tuple>

#include "limiter/hooks/hook.h"
#include "limiter/memory/estimates.h"

namespace tranche {
namespace {

uint64_t estimate(const char* path) {
  return imageFileBytes(path);
}

uint64_t estimate(const void* image) {
  return imageBytes(image);
}

CUresult inCurrentContext(const Call& call, FunctionRef<CUresult(Context&)> act) {
  Context* context = call.process.contexts.current();
  return context == nullptr ? call.proceed() : act(*context);
}

CUresult loadModule(const Call& call, CUmodule* module, auto source, auto... /*options*/) {
  return inCurrentContext(call, [&](Context& context) {
    return call.process.images.loadModule(context, module, estimate(source), call.proceed);
  });
}

CUresult loadLibrary(const Call& call, CUlibrary* library, auto source, auto... /*options*/) {
  return call.process.images.loadLibrary(library, estimate(source), call.proceed);
}

CUresult unload(const Call& call, const void* owner) {
  const CUresult status = call.process.images.unload(owner, call.proceed);
  call.process.code.forgetLaunches();
  return status;
}

/// For a call that takes a `Handle`, and that must not reach the driver with an evicted one.
template <typename Handle>
CUresult unlessEvicted(const Call& call, auto... arguments) {
  return call.process.images.isEvicted(std::get<Handle>(std::tuple(arguments...)))
             ? CUDA_ERROR_OUT_OF_MEMORY
             : call.proceed();
}

/// The same for one that loads the library into the current context.
template <typename Handle>
CUresult use(const Call& call, auto... arguments) {
  const Handle handle = std::get<Handle>(std::tuple(arguments...));
  Images& images = call.process.images;
  return images.isEvicted(handle)
             ? CUDA_ERROR_OUT_OF_MEMORY
             : inCurrentContext(call, [&](Context& context) {
                 if constexpr (std::is_same_v<Handle, CUkernel>) {
                   return call.process.code.useKernel(context, handle, call.proceed);
                 } else {
                   return images.useLibrary(context, handle, call.proceed);
                 }
               });
}

constexpr auto kIsLoaded = [](auto... arguments) {
  return Code::isLoaded(std::get<CUkernel>(std::tuple(arguments...)));
};

CUresult getKernel(const Call& call, CUkernel* kernel, CUlibrary library, const char* /*name*/) {
  Images& images = call.process.images;
  return images.isEvicted(library) ? CUDA_ERROR_OUT_OF_MEMORY
                                   : images.getKernel(kernel, library, call.proceed);
}

CUresult instantiate(const Call& call, CUgraphExec* exec, CUgraph graph, auto... /*options*/) {
  return inCurrentContext(call, [&](Context& context) {
    return call.process.graphs.instantiate(context, exec, graph, call.proceed);
  });
}

CUresult destroyExec(const Call& call, CUgraphExec exec) {
  call.process.graphs.forget(exec);
  return call.proceed();
}

}  // namespace

TRANCHE_HOOK(cuModuleLoad, loadModule);
TRANCHE_HOOK(cuModuleLoadData, loadModule);
TRANCHE_HOOK(cuModuleLoadDataEx, loadModule);
TRANCHE_HOOK(cuModuleLoadFatBinary, loadModule);
TRANCHE_HOOK(cuModuleUnload, unload);
TRANCHE_HOOK(cuLibraryLoadData, loadLibrary);
TRANCHE_HOOK(cuLibraryLoadFromFile, loadLibrary);
TRANCHE_HOOK(cuLibraryUnload, unload);
TRANCHE_HOOK(cuLibraryGetKernel, getKernel);
TRANCHE_HOOK(cuLibraryGetModule, use<CUlibrary>);
TRANCHE_HOOK(cuLibraryGetGlobal, use<CUlibrary>);
TRANCHE_HOOK(cuLibraryGetManaged, use<CUlibrary>);
TRANCHE_HOOK(cuLibraryGetUnifiedFunction, use<CUlibrary>);
TRANCHE_HOOK_UNLESS(cuKernelGetFunction, use<CUkernel>, kIsLoaded);
TRANCHE_HOOK_UNLESS(cuKernelGetAttribute, use<CUkernel>, kIsLoaded);
TRANCHE_HOOK_UNLESS(cuKernelGetParamInfo, use<CUkernel>, kIsLoaded);
TRANCHE_HOOK(cuLibraryGetKernelCount, unlessEvicted<CUlibrary>);
TRANCHE_HOOK(cuLibraryEnumerateKernels, unlessEvicted<CUlibrary>);
TRANCHE_HOOK(cuKernelGetLibrary, unlessEvicted<CUkernel>);
TRANCHE_HOOK(cuKernelGetName, unlessEvicted<CUkernel>);
TRANCHE_HOOK(cuKernelGetParamCount, unlessEvicted<CUkernel>);
TRANCHE_HOOK(cuKernelSetAttribute, unlessEvicted<CUkernel>);
TRANCHE_HOOK(cuKernelSetCacheConfig, unlessEvicted<CUkernel>);
TRANCHE_HOOK(cuOccupancyAvailableDynamicSMemPerBlock, unlessEvicted<CUfunction>);
TRANCHE_HOOK(cuOccupancyMaxActiveBlocksPerMultiprocessor, unlessEvicted<CUfunction>);
TRANCHE_HOOK(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, unlessEvicted<CUfunction>);
TRANCHE_HOOK(cuOccupancyMaxActiveClusters, unlessEvicted<CUfunction>);
TRANCHE_HOOK(cuOccupancyMaxPotentialBlockSize, unlessEvicted<CUfunction>);
TRANCHE_HOOK(cuOccupancyMaxPotentialBlockSizeWithFlags, unlessEvicted<CUfunction>);
TRANCHE_HOOK(cuOccupancyMaxPotentialClusterSize, unlessEvicted<CUfunction>);
TRANCHE_HOOK(cuGraphInstantiate, instantiate);
TRANCHE_HOOK(cuGraphInstantiate_v2, instantiate);
TRANCHE_HOOK(cuGraphInstantiateWithFlags, instantiate);
TRANCHE_HOOK_PTSZ(cuGraphInstantiateWithParams, instantiate);
TRANCHE_HOOK(cuGraphExecDestroy, destroyExec);

}  // namespace tranche
