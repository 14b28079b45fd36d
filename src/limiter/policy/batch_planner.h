#pragma once

#include "limiter/policy/cpu_shortage.h"
#include "limiter/policy/queue_limits.h"
#include "limiter/policy/sampler.h"
#include "limiter/policy/turn.h"

namespace tranche {

/// Decides how much of a process's work may be in flight, and how that work is cut into batches.
template <PolicyEnvironment Env>
class BatchPlanner {
 public:
  BatchPlanner(Env& env, const Bidder<Env>& bidder, const CpuShortage& cpuShortage)
      : env_(env), bidder_(bidder), cpuShortage_(cpuShortage) {}

  bool hasRoom(const PendingLaunch& launch, const Moment& moment) const {
    constexpr int64_t kMostBatches = 64;
    const InFlight& work = moment.work;
    if (work.batches == 0) {
      return true;
    }
    const int64_t launches = window(moment);
    // A host-bound job runs ahead of its few large kernels, and is fastest if it may.
    const Nanos sharedQueue =
        (bidder_.isSideBySide() || cpuShortage_.isOn()) && !bidder_.neighbours().hasMoreUrgent
            ? Turn<Env>::kLength
            : QueueLimits::kSharedQueue;
    // One long batch may fill the window, but most of it has run by the time that it is closed.
    const bool isInWindow =
        work.launches + work.openLaunches <= launches - QueueLimits::smallestBatch(launches) ||
        (mayHaveLongBatches() && work.batches == 1);
    return isInWindow && work.batches < kMostBatches &&
           work.onLane < QueueLimits(env_.budget().ceiling()).queue(moment.balance) &&
           (!bidder_.ranking().hasNeighbour || work.leftOnLane < sharedQueue) &&
           (!bidder_.mustKeepQueueShort() ||
            work.onLane + launch.cost <= QueueLimits::kShortQueue || work.onLane == 0ns);
  }

  /// Call when a launch finds no room.
  void noteFull() { wasFull_ = true; }

  /// How to time the launch that has just been told to go. `mayJoin` says whether it is small
  /// enough to share its events with others.
  BatchPlan plan(bool mayJoin, bool isOnlyReported) {
    const Nanos now = env_.now();
    const InFlight work = env_.inFlight(0, now);
    const int64_t batched = env_.history().batchedLaunches;
    sampler_.count(batched - std::exchange(launchesCounted_, batched));
    // Its kernels may have grown, and a host that waits for room has time for samples.
    if (std::exchange(wasFull_, false) && mayHaveLongBatches()) {
      sampler_.hasten(QueueLimits::smallestBatch(QueueLimits::kDriverQueue));
    }
    // Each of our events adds a few microseconds to the work around it.
    const bool isSpared = isOnlyReported || bidder_.isUrgent();
    if (!mayJoin || sampler_.take(now, sparseness(isSpared))) {
      return {.isTimedAlone = true, .workAhead = work.expected};
    }
    const int64_t launches = window({now, env_.budget().balance(now), work});
    const int64_t smallest = QueueLimits::smallestBatch(launches);
    // Random, so that batches do not fall in step with the program's loop.
    const auto share = static_cast<int64_t>(dice_.between(smallest, 2 * smallest)) +
                       (isSpared && !bidder_.isSideBySide() ? smallest : 0);
    const int64_t unused = launches - work.launches - work.openLaunches;
    const int64_t size =
        std::min(std::min(share, std::max(unused, smallest)) / (work.openBatches + 1),
                 sampler_.untilSample());
    return {.room = std::max<int64_t>(size - 1, 0),
            .length = bidder_.mustKeepQueueShort() ? QueueLimits::kShortBatch
                      : isSpared                   ? QueueLimits::kLongestBatch
                                                   : QueueLimits::kUsualBatch};
  }

  bool mayHaveLongBatches() const {
    return bidder_.isSideBySide() && env_.budget().ceiling() >= kWholeCard;
  }

 private:
  /// A sample takes the host's time, which only a host-bound job misses.
  int64_t sparseness(bool isSpared) const {
    if (!isSpared || env_.history().isInDoubt) {
      return 1;
    }
    return mayHaveLongBatches() ? 24 : bidder_.isHostBound() ? 12 : 4;
  }

  /// Whether work ends soon after it is launched, so that the driver's queue cannot fill.
  bool keepsUp(const Moment& moment) const {
    constexpr Nanos kLongestLag = 2ms;
    return env_.history().lag < kLongestLag &&
           (moment.work.batches == 0 || moment.now - moment.work.oldestClosedAt < kLongestLag);
  }

  /// How many launches may be in flight.
  int64_t window(const Moment& moment) const {
    const auto& [now, balance, work] = moment;
    const QueueLimits limits(env_.budget().ceiling());
    // Each of the other processes may have a slice before our work's next one.
    const Nanos usualWait = 3ms * (1 + bidder_.neighbours().interleaved.processes);
    const bool isOnTime =
        work.batches == 0 || now - std::max(work.oldestClosedAt, env_.history().progressAt) <
                                 usualWait + 2 * work.expected;
    const int64_t launches = bidder_.isHostBound() && isOnTime ? limits.hostBoundWindow(balance)
                                                               : limits.window(balance);
    if (!bidder_.isSideBySide()) {
      return launches;
    }
    // A batch costs a PyTorch job 30 us, so one that never waits for the card gets few of them.
    const int64_t forLongBatches =
        mayHaveLongBatches() && keepsUp(moment)
            ? QueueLimits::windowFor(std::min(sampler_.launchesIn(QueueLimits::kLongBatchSpan),
                                              QueueLimits::kDriverQueue / 2))
            : 0;
    return std::min(launches, std::max(QueueLimits::kDriverQueue, forLongBatches));
  }

  Env& env_;
  const Bidder<Env>& bidder_;
  const CpuShortage& cpuShortage_;
  Sampler sampler_{env_.seed()};
  Dice dice_{env_.seed()};
  int64_t launchesCounted_ = 0;
  bool wasFull_ = false;
};

}  // namespace tranche
