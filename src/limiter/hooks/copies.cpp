// Memsets and copies. Those that stay on the card are work; those that reach the host are not.

#include <tuple>

#include "limiter/hooks/hook.h"
#include "limiter/process/submit.h"

namespace tranche {
namespace {

/// Each kind of transfer has costs of its own, which its address stands for.
struct Transfer {
  char unused;
};
constexpr Transfer kFill{};
constexpr Transfer kCopy{};
constexpr Transfer kShapedCopy{};
constexpr Transfer kPeerCopy{};
constexpr Transfer kDecompression{};

CUresult transfer(const Call& call, const Transfer& kind, uint64_t bytes, CUstream stream) {
  return passGate(call.process, stream, {workKey(&kind, bytes)}, call.proceed);
}

/// `isOnCard` asks the driver, so it is spared where nothing is metered.
CUresult transferIf(const Call& call, FunctionRef<bool()> isOnCard, const Transfer& kind,
                    uint64_t bytes, CUstream stream) {
  if (call.process.cards.areGated() && isOnCard()) {
    return transfer(call, kind, bytes, stream);
  }
  return copyWithHost(call.process, stream, call.proceed);
}

bool isDeviceMemory(CUdeviceptr address) {
  return memoryTypeAt(address) == CU_MEMORYTYPE_DEVICE;
}

bool isDeviceMemory(CUmemorytype type, CUdeviceptr address) {
  return type == CU_MEMORYTYPE_UNIFIED ? isDeviceMemory(address) : type != CU_MEMORYTYPE_HOST;
}

bool isDeviceMemory(const CUmemcpy3DOperand& operand) {
  return operand.type != CU_MEMCPY_OPERAND_TYPE_POINTER || isDeviceMemory(operand.op);
}

CUresult fill(const Call& call, CUdeviceptr /*to*/, auto value, size_t count, auto... rest) {
  return transfer(call, kFill, count * sizeof value, streamIn(call, rest...));
}

CUresult fill2D(const Call& call, CUdeviceptr /*to*/, size_t /*pitch*/, auto value, size_t width,
                size_t height, auto... rest) {
  return transfer(call, kFill, width * height * sizeof value, streamIn(call, rest...));
}

/// `Position` is that of the byte count among the arguments.
template <const Transfer& Kind, size_t Position>
CUresult copyOnCard(const Call& call, auto... arguments) {
  return transfer(call, Kind, std::get<Position>(std::tuple(arguments...)),
                  streamIn(call, arguments...));
}

constexpr auto kCopyToPeer = [](auto... all) { return copyOnCard<kPeerCopy, 4>(all...); };
constexpr auto kCopyWithArray = [](auto... all) { return copyOnCard<kShapedCopy, 3>(all...); };
constexpr auto kCopyArrays = [](auto... all) { return copyOnCard<kShapedCopy, 4>(all...); };
constexpr auto kDecompress = [](auto... all) { return copyOnCard<kDecompression, 1>(all...); };

/// A plain copy between two cards works for the driver's own allocations, and may not for the
/// mapped memory that stands in for those under swapping.
CUresult copyAcrossIfNeeded(const Call& call, CUdeviceptr to, CUdeviceptr from, size_t bytes,
                            CUstream stream, FunctionRef<CUresult()> otherwise) {
  const auto contexts = call.process.cards.count() > 1
                            ? call.process.swap.ranges.contextsAcross(to, from)
                            : std::nullopt;
  if (!contexts) {
    return otherwise();
  }
  return passGate(call.process, stream, {workKey(&kPeerCopy, bytes)}, [&] {
    return realDriver().cuMemcpyPeerAsync(to, contexts->first, from, contexts->second, bytes,
                                          stream);
  });
}

CUresult copyLinear(const Call& call, CUdeviceptr to, CUdeviceptr from, size_t bytes,
                    auto... rest) {
  CUstream stream = streamIn(call, rest...);
  return copyAcrossIfNeeded(call, to, from, bytes, stream,
                            [&] { return transfer(call, kCopy, bytes, stream); });
}

CUresult copyAnywhere(const Call& call, CUdeviceptr to, CUdeviceptr from, size_t bytes,
                      auto... rest) {
  auto isOnCard = [&] { return isDeviceMemory(to) && isDeviceMemory(from); };
  CUstream stream = streamIn(call, rest...);
  return copyAcrossIfNeeded(call, to, from, bytes, stream,
                            [&] { return transferIf(call, isOnCard, kCopy, bytes, stream); });
}

CUresult copyShaped(const Call& call, const auto* copy, auto... rest) {
  if (copy == nullptr) {
    return call.proceed();
  }
  uint64_t bytes = copy->WidthInBytes * copy->Height;
  if constexpr (requires { copy->Depth; }) {
    bytes *= copy->Depth;
  }
  auto isOnCard = [&] {
    return isDeviceMemory(copy->dstMemoryType, copy->dstDevice) &&
           isDeviceMemory(copy->srcMemoryType, copy->srcDevice);
  };
  return transferIf(call, isOnCard, kShapedCopy, bytes, streamIn(call, rest...));
}

CUresult copyBatch(const Call& call, const CUdeviceptr* to, const CUdeviceptr* from,
                   const size_t* sizes, size_t count, auto... rest) {
  uint64_t bytes = 0;
  const bool shouldLook =
      call.process.cards.areGated() && to != nullptr && from != nullptr && sizes != nullptr;
  for (size_t i = 0; shouldLook && i < count; ++i) {
    bytes += isDeviceMemory(to[i]) && isDeviceMemory(from[i]) ? sizes[i] : 0;
  }
  auto isOnCard = [&] { return bytes != 0; };
  return transferIf(call, isOnCard, kCopy, bytes, streamIn(call, rest...));
}

CUresult copyShapedBatch(const Call& call, size_t count, const CUDA_MEMCPY3D_BATCH_OP* copies,
                         auto... rest) {
  uint64_t elements = 0;
  for (size_t i = 0; call.process.cards.areGated() && copies != nullptr && i < count; ++i) {
    const auto& [width, height, depth] = copies[i].extent;
    const bool isOnCard = isDeviceMemory(copies[i].dst) && isDeviceMemory(copies[i].src);
    elements += isOnCard ? width * height * depth : 0;
  }
  auto isOnCard = [&] { return elements != 0; };
  return transferIf(call, isOnCard, kShapedCopy, elements, streamIn(call, rest...));
}

CUresult copyOneShaped(const Call& call, auto... arguments) {
  return copyShapedBatch(call, 1, arguments...);
}

// PyTorch makes one of the next two calls for every twenty launches, so they are cached too.
template <const Transfer& Kind>
constexpr auto kIsAdmitted = [](auto /*to*/, auto /*source*/, size_t bytes, CUstream stream) {
  return admitTransfer(&Kind, bytes, stream == nullptr ? CU_STREAM_LEGACY : stream);
};

CUresult fillCached(const Call& call, CUdeviceptr to, unsigned char value, size_t bytes,
                    CUstream stream) {
  return cacheTransfer(call.process, &kFill, bytes, call.stream(stream),
                       [&] { return fill(call, to, value, bytes, stream); });
}

CUresult copyCached(const Call& call, CUdeviceptr to, CUdeviceptr from, size_t bytes,
                    CUstream stream) {
  return cacheTransfer(call.process, &kCopy, bytes, call.stream(stream),
                       [&] { return copyLinear(call, to, from, bytes, stream); });
}

}  // namespace

TRANCHE_HOOK_PTDS(cuMemsetD8_v2, fill);
TRANCHE_HOOK_PTDS(cuMemsetD16_v2, fill);
TRANCHE_HOOK_PTDS(cuMemsetD32_v2, fill);
TRANCHE_HOOK_UNLESS(cuMemsetD8Async, fillCached, kIsAdmitted<kFill>);
TRANCHE_HOOK(cuMemsetD8Async_ptsz, fill);
TRANCHE_HOOK_PTSZ(cuMemsetD16Async, fill);
TRANCHE_HOOK_PTSZ(cuMemsetD32Async, fill);
TRANCHE_HOOK_PTDS(cuMemsetD2D8_v2, fill2D);
TRANCHE_HOOK_PTDS(cuMemsetD2D16_v2, fill2D);
TRANCHE_HOOK_PTDS(cuMemsetD2D32_v2, fill2D);
TRANCHE_HOOK_PTSZ(cuMemsetD2D8Async, fill2D);
TRANCHE_HOOK_PTSZ(cuMemsetD2D16Async, fill2D);
TRANCHE_HOOK_PTSZ(cuMemsetD2D32Async, fill2D);

TRANCHE_HOOK_PTDS(cuMemcpyDtoD_v2, copyLinear);
TRANCHE_HOOK_UNLESS(cuMemcpyDtoDAsync_v2, copyCached, kIsAdmitted<kCopy>);
TRANCHE_HOOK(cuMemcpyDtoDAsync_v2_ptsz, copyLinear);
TRANCHE_HOOK_PTDS(cuMemcpyPeer, kCopyToPeer);
TRANCHE_HOOK_PTSZ(cuMemcpyPeerAsync, kCopyToPeer);
TRANCHE_HOOK_PTDS(cuMemcpyDtoA_v2, kCopyWithArray);
TRANCHE_HOOK_PTDS(cuMemcpyAtoD_v2, kCopyWithArray);
TRANCHE_HOOK_PTDS(cuMemcpyAtoA_v2, kCopyArrays);
TRANCHE_HOOK_PTSZ(cuMemBatchDecompressAsync, kDecompress);

TRANCHE_HOOK_PTDS(cuMemcpy, copyAnywhere);
TRANCHE_HOOK_PTSZ(cuMemcpyAsync, copyAnywhere);
TRANCHE_HOOK_PTSZ(cuMemcpyWithAttributesAsync, copyAnywhere);
TRANCHE_HOOK_PTDS(cuMemcpy2D_v2, copyShaped);
TRANCHE_HOOK_PTDS(cuMemcpy2DUnaligned_v2, copyShaped);
TRANCHE_HOOK_PTSZ(cuMemcpy2DAsync_v2, copyShaped);
TRANCHE_HOOK_PTDS(cuMemcpy3D_v2, copyShaped);
TRANCHE_HOOK_PTSZ(cuMemcpy3DAsync_v2, copyShaped);
TRANCHE_HOOK_PTDS(cuMemcpy3DPeer, copyShaped);
TRANCHE_HOOK_PTSZ(cuMemcpy3DPeerAsync, copyShaped);
TRANCHE_HOOK_PTSZ(cuMemcpyBatchAsync, copyBatch);
TRANCHE_HOOK_PTSZ(cuMemcpyBatchAsync_v2, copyBatch);
TRANCHE_HOOK_PTSZ(cuMemcpy3DBatchAsync, copyShapedBatch);
TRANCHE_HOOK_PTSZ(cuMemcpy3DBatchAsync_v2, copyShapedBatch);
TRANCHE_HOOK_PTSZ(cuMemcpy3DWithAttributesAsync, copyOneShaped);

}  // namespace tranche
