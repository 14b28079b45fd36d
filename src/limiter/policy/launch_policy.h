#pragma once

#include "limiter/policy/batch_planner.h"
#include "limiter/policy/cpu_shortage.h"
#include "limiter/policy/duty_cycle.h"
#include "limiter/policy/exclusion.h"
#include "limiter/policy/queue_limits.h"
#include "limiter/policy/sampling_mode.h"
#include "limiter/policy/stall_detector.h"
#include "limiter/policy/turn.h"
#include "limiter/policy/verdict.h"
#include "limiter/policy/wait_fraction.h"

namespace tranche {

/// Decides whether a launch of this process goes to one card or waits. Not thread-safe.
template <PolicyEnvironment Env>
class LaunchPolicy {
 public:
  explicit LaunchPolicy(Env& env) : env_(env) {}

  /// Call again with the same `launch` until the verdict is Go.
  Verdict decide(PendingLaunch& launch) {
    const Moment moment = observe(launch.lane);
    const Verdict verdict = applyRules(launch, moment);
    lastVerdict_ = verdict.kind;
    return verdict;
  }

  /// See BatchPlanner::plan.
  BatchPlan planBatch(bool mayJoin) { return planner_.plan(mayJoin, mode().isOnlyReported); }

  /// How long a thread may sleep before it waits for a lane's work, or for all work if `lane` is
  /// zero. The driver spins in a wait, which a process that is short of CPU cannot afford.
  Nanos sleepBeforeWait(uint64_t lane) {
    const InFlight work = observe(lane).work;
    return (lane == 0 ? work.longestLeft : work.leftOnLane) - cpuShortage_.wakeEarly();
  }

  /// Does what is due while no launch comes by, and says when to call again.
  Rest onTick(const Threads& threads) {
    const Nanos now = sealIdleBatches(threads);
    const Moment moment = observe(0);
    if (turn_.isHeld()) {
      tendTurn(threads, moment);
    } else if (isSideBySide()) {
      tendSideBySide(threads, moment);
    } else if (moment.work.isRunning) {
      // Work that runs on after its turn takes time from the next holder.
      bidder_.charge(std::min(now - tickedAt_, kTick));
      bidder_.look(env_.board().visit(), now);
    }
    tickedAt_ = now;
    reviewExclusion(now);
    waits_.advance(threads.waited, now);
    samplingMode_.review(threads.launches, isUnconstrained(), turn_.isHeld(), now);
    return restAfter(threads, moment);
  }

  Mode mode() const {
    return {.isOnlyReported = isUnconstrained() || planner_.mayHaveLongBatches(),
            .isSamplingOnly = samplingMode_.isOn(),
            .takesTurns = hasNeighbour() && !isSideBySide(),
            .isSideBySide = isSideBySide(),
            .areWaitsHarmless = planner_.mayHaveLongBatches() && exclusion_.isWellAhead() &&
                                waits_.isHarmlessTo(bidder_.ranking().entitlement),
            .isShortOfCpu = cpuShortage_.isOn()};
  }

  void report(const Report& report, bool swaps) {
    bidder_.report() = report;
    bidder_.activity().swaps = swaps ? 1 : 0;
    bidder_.publish(env_.board().visit(), env_.now());
  }

  void leave() {
    turn_.release(env_.now(), Reason::Paused);
    env_.board().visit().erase();
  }

 private:
  using Kind = Verdict::Kind;
  using Reason = Turn<Env>::Reason;
  using Excludes = Activity::Excludes;

  /// How often work is looked at when nobody is waiting for its end.
  static constexpr Nanos kTick = 10ms;
  /// Whatever the board says, a launch waits no longer than this for the card.
  static constexpr Nanos kLongestQueueing = 2s;

  bool hasNeighbour() const { return bidder_.ranking().hasNeighbour; }
  bool isCapped() const { return env_.budget().ceiling() < kWholeCard; }
  /// Whether nothing limits its time, and nobody else wants any.
  bool isUnconstrained() const { return !isCapped() && !hasNeighbour(); }
  bool isSideBySide() const { return bidder_.isSideBySide(); }

  /// Pays for finished work, and accounts for the time since the last call.
  Moment observe(uint64_t lane) {
    env_.collect();
    const Nanos now = env_.now();
    const InFlight work = env_.inFlight(lane, now);
    exclusion_.advance(
        {.isSideBySide = isSideBySide(),
         .wantsCard = isSideBySide() ? lastVerdict_ == Kind::Queue
                                     : bidder_.bid().state != Bid::State::Idle || work.batches > 0,
         .isHeldBack = lastVerdict_ == Kind::Pause || bidder_.neighbours().isExcluded,
         .isExcluding = turn_.isExcluding(),
         .hasCardReserved = turn_.isExcluding() && haveOthersLeft(now),
         .isCapped = isCapped(),
         .entitlement = hasNeighbour() ? bidder_.ranking().entitlement : 0},
        env_.history(), work.expected, env_.shareOwner().page, now);
    bidder_.activity().load = exclusion_.load();
    bidder_.activity().bound =
        env_.history().isHostBound ? Activity::Bound::ByHost : Activity::Bound::ByGpu;
    return {now, env_.budget().balance(now), work};
  }

  Verdict applyRules(PendingLaunch& launch, const Moment& moment) {
    // How far into debt a launch may go for the sake of a peer that is waiting for it.
    constexpr Nanos kOverdraft = 50ms;
    const auto& [now, balance, work] = moment;
    if (std::exchange(launch.isNew, false)) {
      noteGapBefore(launch, moment);
    }
    // The next such kernel waits as usual, so the debt that is run up here gets paid.
    if (work.isLaneWaitingForHost && !launch.mayWaitForHost) {
      return goRegardless(now);
    }
    const bool isAwaited =
        env_.collectives().isAwaited(now) && balance - work.expected > -kOverdraft;
    launch.awaitedAt = isAwaited ? launch.awaitedAt.value_or(now) : std::optional<Nanos>();
    if ((isAwaited && planner_.hasRoom(launch, moment) &&
         (turn_.isHeld() || now - *launch.awaitedAt > kTick)) ||
        stalls_.isStalled(launch, moment, env_.history(), isCapped())) {
      return goRegardless(now);
    }
    if (const auto verdict = isAwaited ? std::nullopt : holdForCredit(launch, moment)) {
      return *verdict;
    }
    if (!isAwaited && env_.collectives().isPeerHeld(now)) {
      env_.collectives().noteRunning(now);
      return pause(moment, now + 100us);
    }
    // Room comes first, so that a holder looks at the board once for each launch.
    if (!planner_.hasRoom(launch, moment)) {
      planner_.noteFull();
      return poll(Kind::Poll, moment,
                  bidder_.mustKeepQueueShort() ? 0ns : QueueLimits::kSharedQueue / 2);
    }
    if (bidder_.isHostBound() && (isSideBySide() || bidder_.bid().state == Bid::State::Idle)) {
      announceWork(now);
    }
    const std::optional<Verdict> verdict =
        isSideBySide() ? holdWhileExcluded(launch, moment) : holdForTurn(launch, moment);
    if (verdict) {
      return *verdict;
    }
    reviewExclusion(now);
    return holdUntilAlone(launch, moment) ? Verdict{Kind::Poll, now + 100us} : go(now);
  }

  void noteGapBefore(const PendingLaunch& launch, const Moment& moment) {
    const auto& [now, balance, work] = moment;
    const Wait& wait = launch.lastWait;
    const Nanos busyUntil = std::max(env_.history().busyUntil, launchedAt_);
    dutyCycle_.noteGap(
        work.isDrained() ? std::max(now - std::max(busyUntil, wait.ended), 0ns) : 0ns,
        env_.history().busy);
    if (work.isDrained() && wait.ended > launchedAt_) {
      cpuShortage_.noteWait(wait, busyUntil);
    }
  }

  /// A launch that starts before the excluded processes have left cannot be timed. That does not
  /// matter if it is short and more follow, so the card need not stand idle for it.
  bool holdUntilAlone(const PendingLaunch& launch, const Moment& moment) {
    const Nanos now = moment.now;
    const bool matters = launch.cost >= QueueLimits::kSharedQueue || moment.work.isDrained();
    if (!turn_.isExcluding() || !exclusion_.needsTiming() || !matters || bidder_.isUrgent() ||
        haveOthersLeft(now)) {
      return false;
    }
    launchedAt_ = now;
    turn_.renew(now, now + launch.cost);
    return true;
  }

  /// They are not waited for beyond a turn.
  bool haveOthersLeft(Nanos now) const {
    return !bidder_.neighbours().interleaved.mayRun ||
           now - bidder_.activity().excludesSince > Turn<Env>::kLength;
  }

  Verdict go(Nanos now) {
    env_.collectives().noteRunning(now);
    launchedAt_ = now;
    return {Kind::Go};
  }

  Verdict goRegardless(Nanos now) {
    isSideBySide() ? announceWork(now) : turn_.seize(now);
    return go(now);
  }

  /// While others wait the card must not stand idle, so the last stretch is spun as the driver
  /// spins.
  Verdict poll(Kind kind, const Moment& moment, Nanos early = 0ns) const {
    const auto& [now, balance, work] = moment;
    const bool isOverdue = now - lastProgress() > work.duration + 1ms;
    const Nanos rest =
        mode().takesTurns && !isOverdue
            ? std::clamp<Nanos>(work.longestLeft - early - cpuShortage_.wakeEarly(),
                                cpuShortage_.isOn() ? 50us : 0us, cpuShortage_.longestSleep())
            : std::clamp<Nanos>(work.expected / 8, isOverdue ? 100us : 10us, 1ms);
    return {kind, now + rest};
  }

  /// Lets the work in flight finish, and then leaves the card to others.
  Verdict pause(const Moment& moment, Nanos retryAt) {
    if (!moment.work.isDrained()) {
      return poll(Kind::Drain, moment);
    }
    turn_.release(moment.now, Reason::Paused);
    return {Kind::Pause, retryAt};
  }

  Verdict queue(Nanos retryAt, Nanos now) const {
    // A peer on another card may come to wait for us.
    return {Kind::Queue, env_.collectives().isActive(now) ? std::min(retryAt, now + 1ms) : retryAt,
            bidder_.bell()};
  }

  Nanos lastProgress() const { return std::max(env_.history().progressAt, launchedAt_); }

  std::optional<Verdict> holdForCredit(PendingLaunch& launch, const Moment& moment) {
    const Nanos now = moment.now;
    const unsigned ceiling = env_.budget().ceiling();
    if (launch.pausedAtCeiling != ceiling) {
      launch.pauseEnds.reset();
    }
    if (!launch.pauseEnds && moment.balance < 0ns) {
      env_.collectives().notePaused(now);
      if (!moment.work.isDrained()) {
        return poll(Kind::Drain, moment);
      }
      // With nothing in flight the debt is final. Whoever has waited it out goes, even if a sibling
      // has run up more meanwhile; otherwise one could starve the other.
      // Beside a light tenant, many short pauses leave the card free more often when it comes.
      const Nanos shortest =
          bidder_.mustKeepQueueShort() ? 0ns : QueueLimits(ceiling).shortestPause();
      launch.pauseEnds = std::max(env_.budget().debtPaidAt(), now + shortest);
      launch.pausedAtCeiling = ceiling;
    }
    if (!launch.pauseEnds || now >= *launch.pauseEnds) {
      return std::nullopt;
    }
    env_.collectives().notePaused(now);
    exclusion_.notePausedByCeiling();
    if (moment.work.isDrained()) {
      turn_.release(now, Reason::Paused);
    }
    // The ceiling may be changed meanwhile, and a peer may come to wait for us.
    const Nanos nextLook = now + (env_.collectives().isActive(now) ? 1ms : 20ms);
    return Verdict{Kind::Pause, std::min(*launch.pauseEnds, nextLook)};
  }

  std::optional<Verdict> holdForTurn(PendingLaunch& launch, const Moment& moment) {
    const Nanos now = moment.now;
    if (turn_.isHeld()) {
      if (turn_.mayContinue(now, now + moment.work.longestLeft, launch.cost)) {
        return std::nullopt;
      }
      env_.collectives().noteQueued(now);
      if (!moment.work.isDrained()) {
        return poll(Kind::Drain, moment);
      }
      turn_.release(now, Reason::Yielded);
    }
    const std::optional<Nanos> retryAt = turn_.request(now, launch.cost, cpuShortage_.isOn());
    if (!retryAt || hasQueuedTooLong(launch, now)) {
      turn_.seize(now);
      return std::nullopt;
    }
    env_.collectives().noteQueued(now);
    return queue(isSideBySide() ? now : *retryAt, now);
  }

  bool hasQueuedTooLong(PendingLaunch& launch, Nanos now) const {
    launch.askedAt = launch.askedAt.value_or(now);
    return now - std::max(*launch.askedAt, Nanos(env_.shareOwner().page.heldAt)) > kLongestQueueing;
  }

  /// Says on the board that this host-bound process is about to launch, unless it is excluded.
  void announceWork(Nanos now) {
    if (bidder_.neighbours().isExcluded) {
      bidder_.look(env_.board().visit(), now);
    }
    const bool isAnnounced = bidder_.bid().until > now + Bidder<Env>::kRenewal;
    if (bidder_.bid().state == Bid::State::Waiting) {
      turn_.release(now, Reason::RunsSideBySide);
    } else if (!isAnnounced && !bidder_.neighbours().isExcluded) {
      renewSideBySide(now);
    }
  }

  void renewSideBySide(Nanos now) {
    bidder_.setState(bidder_.bid().state, now);
    bidder_.look(env_.board().visit(), now);
  }

  std::optional<Verdict> holdWhileExcluded(PendingLaunch& launch, const Moment& moment) {
    const Nanos now = moment.now;
    const Neighbours& neighbours = bidder_.neighbours();
    if (neighbours.mayOverride && exclusion_.wanted(neighbours) != Excludes::Nobody) {
      turn_.seize(now);
      reviewExclusion(now);
    }
    if (!neighbours.isExcluded || now < ignoresExclusionUntil_) {
      return std::nullopt;
    }
    if (hasQueuedTooLong(launch, now)) {
      ignoresExclusionUntil_ = now + Turn<Env>::kLength;
      return std::nullopt;
    }
    env_.collectives().noteQueued(now);
    if (!moment.work.isDrained()) {
      return poll(Kind::Drain, moment);
    }
    turn_.release(now, Reason::Paused);
    // Its wait counts as use of the card, so that the holder goes on reckoning with it.
    bidder_.stayAbout(now);
    return queue(neighbours.isExcluded ? now + Bidder<Env>::kRenewal : now, now);
  }

  /// A host-bound process holds the turn only to exclude others.
  void reviewExclusion(Nanos now) {
    if (!turn_.isHeld()) {
      return;
    }
    const Excludes wanted =
        hasNeighbour() ? exclusion_.wanted(bidder_.neighbours()) : Excludes::Nobody;
    if (isSideBySide() && wanted == Excludes::Nobody) {
      turn_.release(now, Reason::RunsSideBySide);
    } else {
      turn_.exclude(wanted, now);
    }
  }

  /// How long after its last launch the process counts as having gone idle.
  Nanos grace() const {
    if (isSideBySide() && !bidder_.neighbours().isExcluded) {
      return turn_.isHeld() ? DutyCycle::kHostBoundGrace : kTick;
    }
    return hasNeighbour() ? DutyCycle::kGrace : kTick;
  }

  Nanos idleAt(const Moment& moment) const {
    const auto& [now, balance, work] = moment;
    const Nanos lastBusy = std::max(env_.history().busyUntil, launchedAt_);
    return (work.isDrained() ? lastBusy : std::max(lastBusy, now + work.longestLeft)) + grace();
  }

  /// Returns the time.
  Nanos sealIdleBatches(const Threads& threads) {
    env_.collect();
    const Nanos now = env_.now();
    const InFlight work = env_.inFlight(0, now);
    if (std::exchange(launchesSeen_, work.openLaunches) != work.openLaunches ||
        samplingMode_.isOn()) {
      launchedAt_ = now;
    }
    const bool isQuiet = !threads.isLaunching && work.batches == 0 && now - launchedAt_ >= grace();
    const Nanos longest = planner_.mayHaveLongBatches() ? 2 * QueueLimits::kLongBatchSpan
                          : isSideBySide()              ? 2 * kTick
                                                        : kTick;
    env_.sealOpenedBefore(isQuiet ? now : now - longest);
    return now;
  }

  void tendTurn(const Threads& threads, const Moment& moment) {
    // Work that runs longer than this shares the card with the next holder.
    constexpr Nanos kLongestHold = 250ms;
    const auto& [now, balance, work] = moment;
    const Nanos longestSilence =
        threads.isLaunching ? kLongestHold : std::min(2 * work.duration + kTick, kLongestHold);
    if (!threads.isLaunching && work.isDrained() && now >= idleAt(moment)) {
      // A thread that is still in its wait has no CPU to run on, and may get none for many
      // milliseconds. The card is kept for it only if its tenant would otherwise lose its share.
      const Nanos lead = threads.isWaiting ? FairQueue::kLag / 2 : 0ns;
      if (isSideBySide() || !dutyCycle_.isSteady() ||
          now - idleAt(moment) >= DutyCycle::kSteadyGrace || !turn_.mayLinger(now, lead)) {
        const bool isLight = !isSideBySide() && !(threads.isWaiting && dutyCycle_.isSteady());
        turn_.release(now, isLight ? Reason::WentIdle : Reason::Paused);
      }
    } else if (now >= lastProgress() + longestSilence && hasNeighbour()) {
      env_.sealOpenedBefore(now);
      turn_.release(now, Reason::Paused);
    } else {
      turn_.renew(now, now + work.longestLeft);
    }
  }

  void tendSideBySide(const Threads& threads, const Moment& moment) {
    if (!threads.isLaunching && moment.work.isDrained() && moment.now >= idleAt(moment)) {
      turn_.release(moment.now, Reason::Paused);
    } else if (bidder_.bid().until > moment.now || !moment.work.isDrained()) {
      renewSideBySide(moment.now);
    }
  }

  Rest restAfter(const Threads& threads, const Moment& moment) {
    const Nanos now = moment.now;
    const bool isExcluded = isSideBySide() && bidder_.neighbours().isExcluded;
    if (isExcluded) {
      env_.stopJoining();
    }
    if (!turn_.isHeld() && isSideBySide() && bidder_.bid().until > now) {
      return {isExcluded ? 2 * DutyCycle::kGrace : kTick, Rest::Until::Bell, bidder_.bell()};
    }
    if (!turn_.isHeld()) {
      return {moment.work.isDrained() ? Nanos(1h) : kTick, Rest::Until::Launch};
    }
    const Nanos untilIdle = idleAt(moment) - now;
    const Nanos shortest = threads.isLaunching || untilIdle < 0ns ? DutyCycle::kGrace : 20us;
    return {hasNeighbour() ? std::clamp(untilIdle, shortest, cpuShortage_.longestSleep()) : kTick};
  }

  Env& env_;
  Bidder<Env> bidder_{env_};
  Turn<Env> turn_{env_, bidder_};
  Exclusion exclusion_{env_.shareOwner().page, env_.now()};
  DutyCycle dutyCycle_;
  CpuShortage cpuShortage_;
  SamplingMode samplingMode_;
  StallDetector stalls_;
  WaitFraction waits_;
  BatchPlanner<Env> planner_{env_, bidder_, cpuShortage_};

  Kind lastVerdict_ = Kind::Go;
  Nanos ignoresExclusionUntil_{};
  Nanos launchedAt_{};
  Nanos tickedAt_{};
  int64_t launchesSeen_ = 0;
};

}  // namespace tranche
