#pragma once

#include "base/vector.h"
#include "limiter/call.h"
#include "limiter/metering/batch.h"

namespace tranche {

/// Our events in one context, and when they fired by the host's clock. Guarded by its Meter.
///
/// The driver gives only the time between two events. So each is placed from the last one that
/// was, and pulled into the span in which it must have fired.
class EventClock {
 public:
  enum class Progress { Queued, Running, Finished, Lost };

  struct Reading {
    Progress progress = Progress::Queued;
    Nanos began{};
    Nanos ended{};
  };

  void start(CUcontext context);
  CUcontext context() const { return context_; }

  /// Changes when the events handed out so far must no longer be touched. Never repeats.
  uint64_t serial() const { return serial_; }
  void abandonEvents();

  /// Null if there is no spare one.
  CUevent takeSpare() { return spare_.empty() ? nullptr : spare_.pop(); }
  /// Needs no lock. Null if the driver refuses.
  CUevent makeEvent() const;

  /// A batch with no end event is Finished once it has begun.
  Reading read(const Batch& batch, Nanos now) const;
  /// Takes a batch's events back.
  void retire(const Batch& batch, const Reading& reading);

 private:
  void giveBack(CUevent event);

  CUcontext context_ = nullptr;
  uint64_t serial_ = 0;
  Vector<CUevent> spare_;
  CUevent anchor_ = nullptr;
  Nanos anchoredAt_{};
};

}  // namespace tranche
