// The start and end of contexts, which touch both the memory cap and the meter.
#pragma once

#include "limiter/process/process_state.h"

namespace tranche {

CUresult createContext(Tenant& tenant, const CUcontext* made, CUdevice device, DriverCall call);
CUresult destroyContext(Tenant& tenant, CUcontext handle, DriverCall call);

CUresult retainPrimary(Tenant& tenant, const CUcontext* made, CUdevice device, DriverCall call);
CUresult releasePrimary(Tenant& tenant, CUdevice device, DriverCall call);
CUresult resetPrimary(Tenant& tenant, CUdevice device, DriverCall call);

CUresult createGreenContext(Tenant& tenant, const CUgreenCtx* made, CUdevice device,
                            DriverCall call);
CUresult destroyGreenContext(Tenant& tenant, CUgreenCtx green, DriverCall call);

CUresult createStream(Context* context, DriverCall call);
CUresult destroyStream(Tenant& tenant, CUstream stream, DriverCall call);

}  // namespace tranche
