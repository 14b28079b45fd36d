#pragma once

#include "base/environment.h"
#include "base/mutex.h"
#include "base/thread.h"
#include "limiter/call.h"
#include "limiter/turns/lanes.h"
#include "limiter/turns/meter.h"
#include "limiter/turns/pace.h"
#include "limiter/turns/sampler.h"
#include "limiter/turns/streams.h"

namespace tranche {

/// The compute ceiling on one card.
///
/// Launches go in batches, each timed by events of our own and paid for when it has run. Only the
/// launch that opens a batch can be made to wait; the others join with one atomic step. The lock is
/// never held across a driver call that could block.
class Gate {
 public:
  /// Where work goes. `stream` is never null.
  struct Route {
    EventClock& clock;
    CUstream stream;
    const Streams& streams;

    uint64_t lane() const {
      const void* queue = stream == CU_STREAM_PER_THREAD ? thisThread() : stream;
      return scramble(bitsOf(queue) ^ bitsOf(&clock) << 16U) | uint64_t{1} << 63U;
    }
  };

  Gate(Seats seats, unsigned number) : number_(number), purse_(seats) {
    Passes::enrol(number, lanes_);
  }

  bool isLimiting() const { return purse_.ceiling() < kWholeCard; }

  /// `work` is from workKey.
  CUresult submit(const Route& route, uint64_t work, DriverCall call);
  /// What the next such launch needs.
  Passes::Pass passFor(const Route& route, uint64_t work) const;

  /// Makes a call that may wait for this thread's work in the current context.
  CUresult await(EventClock& clock, const Streams& streams, DriverCall call);

  /// Call before the stream is destroyed.
  void forget(const Route& route);

  /// Pays for a context's work and stops using its events.
  void abandon(EventClock& clock);

  /// The meter thread: it charges for work while no launch comes by to do so.
  void run();

 private:
  struct Plan {
    Batch batch;
    /// How many more launches may join.
    int64_t room = 0;
  };

  CUresult submitInNewBatch(const Route& route, uint64_t work, DriverCall call);
  void waitForTurn(uint64_t lane);
  Plan plan(const Route& route, uint64_t work);
  void close(const Route& route);
  void closeOwnBatches(EventClock& clock, const Streams& streams);
  void finish(const Route& route, Batch batch, CUevent spare);
  void seal(Batch batch);
  void sealOpenedBefore(Nanos time);
  void startMeterThread();
  void stop();

  const unsigned number_;
  const pid_t process_ = getpid();
  /// A call that waits for its kernel must not pass for a slow one.
  const Nanos longestCall_ =
      variable("CUDA_LAUNCH_BLOCKING") == "1" ? Batch::kQuickCall : Batch::kSlowCall;
  Purse purse_;
  CostTable costs_;
  Lanes lanes_;

  /// Keeps a stream alive while its batch is closed from a call that does not name it.
  Mutex streamsMutex_;
  std::atomic<int64_t> closesEarned_{0};

  Mutex mutex_;
  Meter meter_{purse_, costs_};
  Sampler sampler_{freshRandom()};
  Dice dice_{freshRandom()};
  bool isStopped_ = false;

  std::atomic<bool> hasMeterThread_{false};
  /// One while the meter thread sleeps for want of work.
  FutexWord isParked_{0};
};

}  // namespace tranche
