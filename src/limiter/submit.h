// The path of all work to the card: first the memory that it may take, then the gate.
#pragma once

#include "limiter/tenant.h"

namespace tranche {

/// `work` is from workKey, and `stream` is not null.
inline CUresult passGate(Tenant& tenant, CUstream stream, uint64_t work, DriverCall call) {
  Context* context = tenant.cards.areGated() ? tenant.contexts.of(stream) : nullptr;
  if (context == nullptr || !context->card->gate().isLimiting() ||
      tenant.streams.isCaptured(stream)) {
    return call();
  }
  return context->card->gate().submit({context->clock, stream, tenant.streams}, work, call);
}

/// `threads` is the size of the grid.
CUresult launchKernel(Tenant& tenant, CUfunction function, uint64_t threads, CUstream stream,
                      DriverCall call);

enum class GraphUse { Upload, Launch };
CUresult useGraph(Tenant& tenant, CUgraphExec exec, GraphUse use, CUstream stream, DriverCall call);

}  // namespace tranche
