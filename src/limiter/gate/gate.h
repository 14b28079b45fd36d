#pragma once

#include "base/environment.h"
#include "base/mutex.h"
#include "base/thread.h"
#include "limiter/call.h"
#include "limiter/gate/card_environment.h"
#include "limiter/metering/launch_cache.h"
#include "limiter/policy/launch_policy.h"

namespace tranche {

/// Where all of this process's work for one card passes.
///
/// Launches go in batches, each timed by events of our own and paid for when it has run. Only the
/// launch that opens a batch can be made to wait; the others join with one atomic step. The lock is
/// never held across a driver call that could block.
class Gate {  // NOLINT(clang-analyzer-optin.performance.Padding): there is one for each card.
 public:
  /// Where work goes. `stream` is never null.
  struct Route {
    EventClock& clock;
    CUstream stream;

    uint64_t lane() const {
      const void* queue = stream == CU_STREAM_PER_THREAD ? thisThread() : stream;
      return scramble(bitsOf(queue) ^ bitsOf(&clock) << 16U) | uint64_t{1} << 63U;
    }
  };

  struct Work {
    /// From workKey.
    uint64_t key;
    KernelLaunch kernel{};
    /// How many launches it stands for, of those that may have gone by unmetered.
    int64_t represents = 0;
  };

  /// What a call that may block is known to wait for.
  struct Awaited {
    /// The work on this stream, or on all streams if it is null. Empty if the call may not wait.
    std::optional<CUstream> stream{};
    /// If set, it waits only until this event has fired.
    CUevent until = nullptr;
    /// If set, it copies to this address, and so waits only if the memory there is not pinned.
    const void* copiesTo = nullptr;
  };

  Gate(TenantCards tenants, unsigned number, std::string_view boardFolder, const CardId& card);

  bool isMetering() const { return isMetering_; }
  bool isOnlyReported() const { return mode().isOnlyReported; }
  bool hasRunCollectives() const { return hasRunCollectives_; }

  CUresult submit(const Route& route, const Work& work, DriverCall call);
  /// What the next such launch needs.
  LaunchCache::Entry cacheEntryFor(const Route& route, uint64_t work) const;

  /// Call before this thread, or one of its streams, waits for something.
  void closeBeforeWait(EventClock& clock);
  /// Makes a call that may wait for this thread's work in the current context.
  CUresult await(EventClock& clock, const Awaited& awaited, DriverCall call);

  /// Call before the stream is destroyed.
  void forget(const Route& route);
  /// Pays for a context's work and stops using its events.
  void abandon(EventClock& clock);

  /// Takes an entry on the board, or makes sure of it, and writes `report` there.
  Board::Membership report(const Report& report, bool swaps = false);
  const Path& boardPath() const { return env_.board().path(); }

  /// Watches over work in flight and the turn, until `time`. False once the gate has stopped.
  bool tendUntil(Nanos time);
  /// Has the thread in tendUntil pay for all and leave the board, at the process's exit.
  void stop();

 private:
  /// A batch that is about to be opened.
  struct Opening {
    Batch batch;
    BatchPlan plan;
  };

  CUresult submitInNewBatch(const Route& route, const Work& work, DriverCall call);
  void waitForTurn(const Route& route, uint64_t work, KernelRole role);
  void sleepAfter(const Verdict& verdict) const;
  Opening plan(const Route& route, const Work& work, KernelRole role);
  void close(const Route& route);
  Nanos waitPerClose() const;
  void sleepBeforeWait(uint64_t lane, CUevent until);
  void closeOwnBatches(EventClock& clock);
  void finish(const Route& route, Batch batch, CUevent spare);
  void publishMode();
  void settleAndLeave();

  Mode mode() const { return mode_.load(std::memory_order_relaxed); }
  bool mayJoin(const Cost& cost) const {
    return cost.isSmall || (cost.isModest && mode().isOnlyReported);
  }

  CardEnvironment env_;
  LaunchPolicy<CardEnvironment> policy_{env_};
  bool isStopped_ = false;
  /// Guards the three above.
  Mutex mutex_;

  const unsigned number_;
  const bool isMetering_;
  /// A call that waits for its kernel must not pass for a slow one.
  const bool isLaunchBlocking_ = variable("CUDA_LAUNCH_BLOCKING") == "1";

  /// Keeps a stream alive while its batch is closed from a call that does not name it.
  Mutex streamsMutex_;
  /// See waitPerClose.
  std::atomic<Nanos> waitingSaved_{};

  /// A copy of the policy's, for those that do not hold the lock.
  std::atomic<Mode> mode_{};
  /// See Threads.
  std::atomic<int> launching_{0};
  std::atomic<int> waiting_{0};
  std::atomic<int64_t> launchesCounted_{0};
  std::atomic<int64_t> nanosWaited_{0};
  std::atomic<Nanos> waitBeganAt_{};
  std::atomic<Nanos> waitEndedAt_{};

  /// One while the tending thread sleeps until the next launch.
  FutexWord isDozing_{0};
  std::atomic<bool> hasRunCollectives_{false};
  std::atomic<bool> mustLeave_{false};
  FutexWord hasLeft_{0};
};

}  // namespace tranche
