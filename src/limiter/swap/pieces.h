#pragma once

#include <span>

#include "base/flat_map.h"
#include "base/vector.h"
#include "limiter/swap/piece.h"

namespace tranche {

/// All of the process's memory that can move: the program's own virtual-memory handles, and those
/// with which we back its plain allocations.
///
/// The driver may give a released handle's value to other memory. So the program gets names of
/// ours for its handles, and each call that takes one goes through here.
class Pieces {
 public:
  using Handle = Piece::Handle;

  /// Unmapping smaller pieces takes about as long as copying them. Larger ones would keep a wake
  /// from starting while another process leaves.
  static constexpr uint64_t kStep = 256 * kMiB;

  /// Of one card.
  struct Totals {
    uint64_t movable = 0;
    uint64_t pinned = 0;
    /// The part of `movable` that has no copy yet, and the size of the next step of it.
    uint64_t uncovered = 0;
    uint64_t nextToCover = 0;
  };

  struct Moved {
    CUresult status = CUDA_SUCCESS;
    uint64_t bytes = 0;
  };

  // The program's calls. What is not ours goes to the driver as it is.
  CUresult create(Account& account, Handle* name, uint64_t bytes,
                  const CUmemAllocationProp& properties, DriverCall call);
  CUresult release(Handle name, DriverCall call);
  CUresult map(CUdeviceptr address, uint64_t bytes, Handle name,
               FunctionRef<CUresult(Handle)> call);
  CUresult unmap(CUdeviceptr address, uint64_t bytes, DriverCall call);
  CUresult retain(Handle* name, CUdeviceptr address, DriverCall call);
  void noteAccess(CUdeviceptr address, uint64_t bytes, std::span<const CUmemAccessDesc> grants);

  // These need the memory to be on the card, and the latch to keep it there.
  Handle driversHandle(Handle name);
  /// The same, for memory that will be reached in a way that we cannot follow.
  Handle keepOnCard(Handle name);
  void keepOnCard(CUdeviceptr address, uint64_t bytes);

  bool has(CUdeviceptr address);
  bool hasProgramsOwn();

  /// Fills reserved addresses with new pieces like `model`'s. Takes nothing if it fails.
  CUresult back(const Mapping& model);
  void drop(CUdeviceptr address, uint64_t bytes);
  /// Lets another card read and write the range.
  CUresult share(CUdeviceptr address, uint64_t bytes, CUdevice reader);
  /// For a piece that starts at `address` and is kept on the card. Returns its size, or zero.
  uint64_t exportAt(CUdeviceptr address, int& descriptor);

  Totals totals(const Account& card);
  /// Divides `copy` among pieces that have none, and pins it. Frees what is left over.
  CUresult cover(const Account& card, CUcontext context, void* copy, uint64_t bytes);
  /// Frees the copies of pieces that are on the card.
  void uncover(const Account& card);
  /// Call before the context ends. The copies stay, in pageable memory.
  void unpin(CUcontext context);

  // One step each. The latch must be closed.
  Moved moveOut(Account& card, CUcontext context);
  /// The size of the next step in, if it may take `room` at most.
  uint64_t nextStepIn(const Account& card, uint64_t room);
  Moved moveIn(Account& card, CUcontext context, uint64_t room);

 private:
  Piece* named(Handle name) const;
  std::span<Mapping> within(CUdeviceptr address, uint64_t bytes) const;
  void add(const Mapping& mapping);
  void forget(std::span<Mapping> mappings);
  void dropIfUnused(Piece* piece);
  void unmapEach(std::span<Mapping> mappings);
  uint64_t chooseStep(uint64_t room, FunctionRef<bool(const Mapping&)> isWanted);
  CUresult copyStep(bool isInward) const;

  Mutex mutex_;
  Recycler<Piece> store_;
  FlatMap<Piece*> byName_;
  /// In order of address.
  Vector<Mapping> mappings_;
  Vector<Mapping*> step_;
};

}  // namespace tranche
