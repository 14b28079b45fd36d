#pragma once

#include "base/flat_map.h"
#include "sim/objects.h"

namespace tranche::sim {

/// The tickets of the ops that have not finished, on any card.
using Pending = FlatMap<bool>;

/// Runs one process's streams on one card.
///
/// Nothing sleeps for a kernel. The engine works out what has happened by a given time, so events
/// get exact times however late anyone looks. Kernels that fit on the card together run side by
/// side. Between processes the card is time-sliced.
class Engine {
 public:
  static constexpr Nanos kSlice = 2ms;

  void attach(Machine& machine, Pending& pending, unsigned card);

  void enqueue(CUstream stream, const Op& op);
  /// Throws a stream's work away.
  void drop(CUstream stream);

  void advance(Nanos now);

  /// When something next changes, as of the last advance.
  Nanos nextChange() const { return nextChange_; }

 private:
  Op* started(CUstream stream) const;
  bool isDone(const Op& op) const;
  void retireFinished();
  bool holdsCard(double load);
  Nanos queuedWork() const;

  Machine* machine_ = nullptr;
  Pending* pending_ = nullptr;
  unsigned card_ = 0;
  Vector<CUstream> active_;
  Nanos time_{};
  Nanos sliceStart_{};
  Nanos sliceEnd_{};
  Nanos nextChange_{};
};

}  // namespace tranche::sim
