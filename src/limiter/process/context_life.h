// The start and end of contexts, which touch both the memory cap and the meter.
#pragma once

#include "limiter/process/process_state.h"

namespace tranche {

CUresult createContext(ProcessState& process, const CUcontext* made, CUdevice device,
                       DriverCall call);
CUresult destroyContext(ProcessState& process, CUcontext handle, DriverCall call);

CUresult retainPrimary(ProcessState& process, const CUcontext* made, CUdevice device,
                       DriverCall call);
CUresult releasePrimary(ProcessState& process, CUdevice device, DriverCall call);
CUresult resetPrimary(ProcessState& process, CUdevice device, DriverCall call);

CUresult createGreenContext(ProcessState& process, const CUgreenCtx* made, CUdevice device,
                            DriverCall call);
CUresult destroyGreenContext(ProcessState& process, CUgreenCtx green, DriverCall call);

CUresult createStream(Context* context, DriverCall call);
CUresult destroyStream(ProcessState& process, CUstream stream, DriverCall call);

}  // namespace tranche
