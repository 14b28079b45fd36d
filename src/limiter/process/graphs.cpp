#include "limiter/process/graphs.h"

#include <algorithm>
#include <tuple>

#include "limiter/memory/estimates.h"

namespace tranche {
namespace {

CUfunction functionOf(CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS params{};
  if (cuda().cuGraphKernelNodeGetParams_v2(node, &params) != CUDA_SUCCESS) {
    cuda().cuGraphKernelNodeGetParams(node, &params);
  }
  return params.func != nullptr ? params.func : reinterpret_cast<CUfunction>(params.kern);
}

}  // namespace

CUresult Graphs::rank(Context& context, CUgraph graph, Needs& needs, Vector<Range>& ranges) {
  Vector<CUgraph> pending;
  Vector<CUgraphNode> nodes;
  FlatMap<bool> seen;
  for (pending.push(graph); !pending.empty();) {
    graph = pending.pop();
    size_t count = 0;
    cuda().cuGraphGetNodes(graph, nullptr, &count);
    nodes.resize(count);
    if (count == 0 || cuda().cuGraphGetNodes(graph, nodes.begin(), &count) != CUDA_SUCCESS) {
      continue;
    }
    needs.nodes += count;
    for (CUgraphNode node : nodes) {
      CUgraphNodeType type = CU_GRAPH_NODE_TYPE_HOST;
      cuda().cuGraphNodeGetType(node, &type);
      CUgraph child = nullptr;
      CUDA_MEM_ALLOC_NODE_PARAMS params{};
      if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
        CUfunction function = functionOf(node);
        uint64_t bytes = 0;
        if (function != nullptr && !std::exchange(seen[bitsOf(function)], true) &&
            code_.findStackBytes(context, function, bytes) != CUDA_SUCCESS) {
          return CUDA_ERROR_OUT_OF_MEMORY;
        }
        needs.stackBytes = std::max(needs.stackBytes, bytes);
      } else if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
                 cuda().cuGraphChildGraphNodeGetGraph(node, &child) == CUDA_SUCCESS) {
        pending.push(child);
      } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
                 cuda().cuGraphMemAllocNodeGetParams(node, &params) == CUDA_SUCCESS &&
                 params.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
        ranges.push({params.poolProps.location.id, params.dptr, params.dptr + params.bytesize});
      }
    }
  }
  return CUDA_SUCCESS;
}

/// Nodes that are never live together get the same addresses, so a graph needs their union.
CUresult Graphs::sumByCard(Vector<Range>& ranges, Needs& needs) {
  std::ranges::sort(ranges, {}, [](const Range& r) { return std::tuple(r.device, r.start); });
  uint64_t coveredTo = 0;
  for (const Range& range : ranges) {
    Card* card = nullptr;
    if (const CUresult status = cards_.require(range.device, card); status != CUDA_SUCCESS) {
      return status;
    }
    if (needs.cardCount == 0 || needs.allocated[needs.cardCount - 1].card != card) {
      needs.allocated[needs.cardCount++].card = card;
      card->memory().pools().watchGraphMemory(range.device);
      coveredTo = 0;
    }
    const uint64_t end = roundUp(range.end, kPoolStep);
    const uint64_t start = std::max(range.start / kPoolStep * kPoolStep, coveredTo);
    needs.allocated[needs.cardCount - 1].bytes += minusOrZero(end, start);
    coveredTo = std::max(coveredTo, end);
  }
  return CUDA_SUCCESS;
}

CUresult Graphs::instantiate(Context& context, const CUgraphExec* exec, CUgraph graph,
                             DriverCall call) {
  Needs needs;
  Vector<Range> ranges;
  CUresult status = rank(context, graph, needs, ranges);
  status = status == CUDA_SUCCESS ? sumByCard(ranges, needs) : status;
  if (status == CUDA_SUCCESS) {
    status = Code::run(context, needs.stackBytes, needs.nodes * kGraphNodeBytes, call);
  }
  if (status == CUDA_SUCCESS) {
    const Lock lock(mutex_);
    needs_[bitsOf(*exec)] = needs;
    code_.forgetProofs();
  }
  return status;
}

void Graphs::forget(CUgraphExec exec) {
  const Lock lock(mutex_);
  needs_.take(bitsOf(exec));
}

CUresult Graphs::launch(Context& context, CUgraphExec exec, DriverCall call, bool& isSettled) {
  Needs needs;
  {
    const Lock lock(mutex_);
    const Needs* known = needs_.find(bitsOf(exec));
    needs = known == nullptr ? needs : *known;
  }
  isSettled = needs.cardCount == 0;
  std::array<Claim, kMaxCards> claims;
  for (size_t i = 0; i < needs.cardCount; ++i) {
    Allocated& allocated = needs.allocated[i];
    CardMemory& memory = allocated.card->memory();
    const bool isHeld = allocated.heldAt == memory.pools().trims();
    claims[i] = memory.claim(isHeld ? 0 : allocated.bytes, 0, "a graph");
    if (!claims[i]) {
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    allocated.heldAt = memory.pools().trims();
  }
  const CUresult status =
      needs.wasLaunched ? call() : Code::run(context, needs.stackBytes, 0, call);
  for (size_t i = 0; i < needs.cardCount; ++i) {
    needs.allocated[i].card->memory().pools().refreshAll();
  }
  if (status == CUDA_SUCCESS) {
    needs.wasLaunched = true;
    const Lock lock(mutex_);
    needs_[bitsOf(exec)] = needs;
  }
  return status;
}

}  // namespace tranche
