// Modules, libraries and executable graphs.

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
    return call.process.code.loadModule(context, module, estimate(source), call.proceed);
  });
}

CUresult loadLibrary(const Call& call, CUlibrary* library, auto source, auto... /*options*/) {
  const CUresult status = call.proceed();
  if (status == CUDA_SUCCESS) {
    call.process.code.noteLibrary(*library, estimate(source));
  }
  return status;
}

CUresult unload(const Call& call, const void* owner) {
  return call.process.code.unload(owner, call.proceed);
}

CUresult getModule(const Call& call, CUmodule* /*module*/, CUlibrary library) {
  return inCurrentContext(call, [&](Context& context) {
    return call.process.code.useLibrary(context, library, call.proceed);
  });
}

CUresult getGlobal(const Call& call, CUdeviceptr* /*address*/, size_t* /*bytes*/, CUlibrary library,
                   const char* /*name*/) {
  return getModule(call, nullptr, library);
}

CUresult getFunction(const Call& call, CUfunction* /*function*/, CUkernel kernel) {
  return inCurrentContext(call, [&](Context& context) {
    return call.process.code.useKernel(context, kernel, call.proceed);
  });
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
TRANCHE_HOOK(cuLibraryGetModule, getModule);
TRANCHE_HOOK(cuLibraryGetGlobal, getGlobal);
TRANCHE_HOOK(cuKernelGetFunction, getFunction);
TRANCHE_HOOK(cuGraphInstantiate, instantiate);
TRANCHE_HOOK(cuGraphInstantiate_v2, instantiate);
TRANCHE_HOOK(cuGraphInstantiateWithFlags, instantiate);
TRANCHE_HOOK_PTSZ(cuGraphInstantiateWithParams, instantiate);
TRANCHE_HOOK(cuGraphExecDestroy, destroyExec);

}  // namespace tranche
