// The pieces' copies on the host, and their moves there and back.

#include "limiter/captures.h"
#include "limiter/swap/pieces.h"

namespace tranche {
namespace {

bool isMovable(const Mapping& mapping, const Account& card) {
  return mapping.piece->account == &card && !mapping.piece->isAway && mapping.canMove();
}

bool isAway(const Mapping& mapping, const Account& card) {
  return mapping.piece->account == &card && mapping.piece->isAway;
}

}  // namespace

Pieces::Totals Pieces::totals(const Account& card) {
  const Lock lock(mutex_);
  Totals totals;
  for (const Mapping& mapping : mappings_) {
    const bool isCovered = mapping.piece->copy != nullptr;
    totals.pinned += isCovered && mapping.piece->account == &card ? mapping.bytes : 0;
    if (isMovable(mapping, card)) {
      totals.movable += mapping.bytes;
      totals.nextToCover += !isCovered && totals.nextToCover < kStep ? mapping.bytes : 0;
      totals.uncovered += isCovered ? 0 : mapping.bytes;
    }
  }
  return totals;
}

CUresult Pieces::cover(const Account& card, CUcontext context, void* copy, uint64_t bytes) {
  const Lock lock(mutex_);
  chooseStep(bytes, [&](const Mapping& mapping) {
    return isMovable(mapping, card) && mapping.piece->copy == nullptr;
  });
  CUresult status = CUDA_SUCCESS;
  uint64_t given = 0;
  for (const Mapping* mapping : step_) {
    mapping->piece->copy = static_cast<char*>(copy) + given;
    given += mapping->bytes;
    status = status == CUDA_SUCCESS ? mapping->piece->pin(context) : status;
    if (status != CUDA_SUCCESS) {
      mapping->piece->dropCopy();
    }
  }
  if (given < bytes) {
    freePages(static_cast<char*>(copy) + given, bytes - given);
  }
  return status;
}

void Pieces::uncover(const Account& card) {
  const Lock lock(mutex_);
  for (const Mapping& mapping : mappings_) {
    if (mapping.piece->account == &card && !mapping.piece->isAway) {
      mapping.piece->dropCopy();
    }
  }
}

void Pieces::unpin(CUcontext context) {
  const Lock lock(mutex_);
  for (const Mapping& mapping : mappings_) {
    if (Piece& piece = *mapping.piece; piece.pinnedIn == context) {
      piece.isAway ? piece.unpin() : piece.dropCopy();
    }
  }
}

/// Fills step_, and returns its size.
uint64_t Pieces::chooseStep(uint64_t room, FunctionRef<bool(const Mapping&)> isWanted) {
  step_.resize(0);
  uint64_t bytes = 0;
  for (Mapping& mapping : mappings_) {
    if (bytes < kStep && bytes + mapping.bytes <= room && isWanted(mapping)) {
      step_.push(&mapping);
      bytes += mapping.bytes;
    }
  }
  return bytes;
}

CUresult Pieces::copyStep(bool isInward) const {
  auto copy = [&](const CudaTable& driver) {
    CUresult status = CUDA_SUCCESS;
    for (const Mapping* each : step_) {
      void* onHost = each->piece->copy;
      if (status == CUDA_SUCCESS) {
        status = isInward ? driver.cuMemcpyHtoDAsync_v2(each->address, onHost, each->bytes,
                                                        CU_STREAM_PER_THREAD)
                          : driver.cuMemcpyDtoHAsync_v2(onHost, each->address, each->bytes,
                                                        CU_STREAM_PER_THREAD);
      }
    }
    const CUresult waited = driver.cuStreamSynchronize(CU_STREAM_PER_THREAD);
    return status == CUDA_SUCCESS ? waited : status;
  };
  // No capture begins while the latch is closed.
  return Captures::whileNone(copy).value_or(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

Pieces::Moved Pieces::moveOut(Account& card, CUcontext context) {
  const Lock lock(mutex_);
  const InContext inContext(context);
  const Claim change(card, 0, 0);
  chooseStep(UINT64_MAX, [&](const Mapping& mapping) {
    return isMovable(mapping, card) && mapping.piece->copy != nullptr;
  });
  Moved moved{copyStep(false)};
  for (const Mapping* mapping : step_) {
    moved.status = moved.status == CUDA_SUCCESS ? mapping->vacate() : moved.status;
    mapping->piece->isAway = moved.status == CUDA_SUCCESS;
    moved.bytes += mapping->piece->isAway ? mapping->bytes : 0;
  }
  card.addAway(moved.bytes);
  return moved;
}

uint64_t Pieces::nextStepIn(const Account& card, uint64_t room) {
  const Lock lock(mutex_);
  return chooseStep(room, [&](const Mapping& mapping) { return isAway(mapping, card); });
}

Pieces::Moved Pieces::moveIn(Account& card, CUcontext context, uint64_t room) {
  const Lock lock(mutex_);
  const InContext inContext(context);
  const Claim change(card, 0, 0);
  chooseStep(room, [&](const Mapping& mapping) { return isAway(mapping, card); });
  Moved moved;
  step_.eraseIf([&](const Mapping* mapping) {
    moved.status = moved.status == CUDA_SUCCESS ? mapping->restore() : moved.status;
    return moved.status != CUDA_SUCCESS;
  });
  const CUresult copied = copyStep(true);
  for (const Mapping* mapping : step_) {
    if (copied == CUDA_SUCCESS) {
      mapping->piece->isAway = false;
      moved.bytes += mapping->bytes;
    } else {
      mapping->vacate();
    }
  }
  card.removeAway(moved.bytes);
  moved.status = copied == CUDA_SUCCESS ? moved.status : copied;
  return moved;
}

}  // namespace tranche
