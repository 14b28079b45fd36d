#include "limiter/policy/launch_policy.h"

namespace tranche {
namespace {

using Kind = LaunchPolicy::Verdict::Kind;

constexpr int64_t kMostBatches = 64;

/// The most that a stream has queued while another tenant is about, and while that one is pressing.
constexpr Nanos kSharedQueue = 5ms;
constexpr Nanos kBriefQueue = 500us;

/// How often work is looked at when nobody is waiting for its end.
constexpr Nanos kTick = 10ms;

/// Work that runs longer than this shares the card with the next holder.
constexpr Nanos kLongestHold = 250ms;
/// Whatever the board says, a tenant waits no longer than this for a turn.
constexpr Nanos kLongestQueueing = 2s;

/// How far into debt a launch may go for the sake of a peer that is waiting for it.
constexpr Nanos kOverdraft = 50ms;

}  // namespace

void LaunchPolicy::seal(Batch batch) {
  batch.closedAt = monotonicNow();
  sampler.count(batch.launches);
  meter.add(batch);
}

void LaunchPolicy::sealOpenedBefore(Nanos time) {
  openBatches.takeIf([&](const Batch& batch) { return batch.openedAt < time; },
                     [&](const Batch& batch) { seal(batch); });
}

bool LaunchPolicy::isDrained(const Moment& moment) const {
  return moment.load.batches == 0 && openBatches.openCount() == 0;
}

LaunchPolicy::Verdict LaunchPolicy::go(Nanos now) {
  collectives.tell(CollectiveSync::Held::Not, now);
  launchedAt_ = now;
  return {Kind::Go};
}

/// With company the card must not stand idle, so the last stretch is spun as the driver spins.
LaunchPolicy::Verdict LaunchPolicy::poll(Kind kind, const Moment& moment, Nanos early) const {
  constexpr Nanos kOversleep = 250us;
  const auto& [now, balance, load] = moment;
  const bool isOverdue = now - std::max(meter.progressAt(), launchedAt_) > load.expected + 1ms;
  const Nanos rest = turn.hasNeighbour() && !isOverdue
                         ? std::clamp<Nanos>(load.longestLeft - early - kOversleep, 0ns, 1ms)
                         : std::clamp<Nanos>(load.expected / 8, isOverdue ? 100us : 10us, 1ms);
  return {kind, {now + rest}};
}

/// Work in flight may be waiting for the very launch that we hold back.
bool LaunchPolicy::isStalled(Wait& wait, const Moment& moment) {
  // Other streams may be moving all the while.
  if (std::exchange(wait.oldestSeen, moment.load.oldestOpenedAt) != moment.load.oldestOpenedAt) {
    wait.movedAt = moment.now;
  }
  stalls_ = meter.progressAt() > stalledAt_ ? 0 : stalls_;
  // Under a ceiling, what looks stalled may be one long kernel, and the queue must stay short.
  const bool canHurry = !moment.load.isRunning || budget.ceiling() == kWholeCard;
  const Nanos patience =
      QueueLimits::patience(moment.load.expected) / (1 << (canHurry ? std::min(stalls_, 20U) : 0));
  if (moment.load.batches == 0 || moment.now - wait.movedAt <= patience) {
    return false;
  }
  ++stalls_;
  stalledAt_ = moment.now;
  return true;
}

std::optional<LaunchPolicy::Verdict> LaunchPolicy::holdForCredit(Wait& wait, const Moment& moment) {
  const Nanos now = moment.now;
  const unsigned ceiling = budget.ceiling();
  if (wait.pausedAtCeiling != ceiling) {
    wait.pauseEnds.reset();
  }
  if (!wait.pauseEnds && moment.balance < 0ns) {
    collectives.tell(CollectiveSync::Held::ForCredit, now);
    if (!isDrained(moment)) {
      return poll(Kind::Drain, moment);
    }
    // With nothing in flight the debt is final. Whoever has waited it out goes, even if a sibling
    // has run up more meanwhile; otherwise one could starve the other.
    // Beside a light tenant, many short pauses leave the card free more often when that one comes.
    const Nanos shortest = turn.mustKeepQueueShort() ? 0ns : QueueLimits(ceiling).shortestPause();
    wait.pauseEnds = std::max(budget.debtPaidAt(), now + shortest);
    wait.pausedAtCeiling = ceiling;
  }
  if (!wait.pauseEnds || now >= *wait.pauseEnds) {
    return std::nullopt;
  }
  collectives.tell(CollectiveSync::Held::ForCredit, now);
  if (isDrained(moment)) {
    turn.release(now, Turn::Reason::Paused);
  }
  // The ceiling may be changed meanwhile, and a peer may come to wait for us.
  const Nanos nextLook = now + (collectives.isActive(now) ? 1ms : 20ms);
  return Verdict{Kind::Pause, {std::min(*wait.pauseEnds, nextLook)}};
}

std::optional<LaunchPolicy::Verdict> LaunchPolicy::holdForTurn(Wait& wait, const Moment& moment) {
  const Nanos now = moment.now;
  if (turn.isHeld()) {
    if (turn.mayContinue(now, now + moment.load.longestLeft, wait.cost)) {
      return std::nullopt;
    }
    collectives.tell(CollectiveSync::Held::ForTurn, now);
    if (!isDrained(moment)) {
      return poll(Kind::Drain, moment);
    }
    turn.release(now, Turn::Reason::Yielded);
  }
  wait.askedAt = wait.askedAt.value_or(now);
  std::optional<Turn::Denial> denial = turn.request(now, wait.cost);
  if (!denial || now - std::max(*wait.askedAt, turn.lastHeldByTenant()) > kLongestQueueing) {
    turn.seize(now);
    wait.askedAt.reset();
    return std::nullopt;
  }
  collectives.tell(CollectiveSync::Held::ForTurn, now);
  denial->retryAt =
      collectives.isActive(now) ? std::min(denial->retryAt, now + 1ms) : denial->retryAt;
  return Verdict{Kind::Queue, *denial};
}

bool LaunchPolicy::hasRoom(const Wait& wait, const Moment& moment) const {
  const Meter::Load& load = moment.load;
  if (load.batches == 0) {
    return true;
  }
  const QueueLimits limits(budget.ceiling());
  const int64_t window = limits.window(moment.balance);
  return load.launches + openBatches.launches() <= window - QueueLimits::smallestBatch(window) &&
         load.batches < kMostBatches && load.onLane < limits.queue(moment.balance) &&
         (!turn.hasNeighbour() || load.leftOnLane < kSharedQueue) &&
         (!turn.mustKeepQueueShort() || load.onLane + wait.cost <= kBriefQueue ||
          load.onLane == 0ns);
}

LaunchPolicy::Verdict LaunchPolicy::decide(Wait& wait) {
  meter.collect();
  const Nanos now = monotonicNow();
  const Moment moment{now, budget.balance(now), meter.load(wait.lane, now)};

  if (std::exchange(wait.isNew, false)) {
    const Nanos gap = isDrained(moment) ? now - std::max(meter.busyUntil(), launchedAt_) : 0ns;
    dutyCycle_.noteGap(std::max(gap, 0ns), meter.busySoFar());
  }

  const bool isAwaited =
      collectives.isAwaited(now) && moment.balance - moment.load.expected > -kOverdraft;
  wait.awaitedAt = isAwaited ? wait.awaitedAt.value_or(now) : std::optional<Nanos>();
  if ((isAwaited && hasRoom(wait, moment) && (turn.isHeld() || now - *wait.awaitedAt > kTick)) ||
      isStalled(wait, moment)) {
    turn.seize(now);
    return go(now);
  }
  if (const auto verdict = isAwaited ? std::nullopt : holdForCredit(wait, moment)) {
    return *verdict;
  }
  if (!isAwaited && collectives.isPeerHeld(now)) {
    collectives.tell(CollectiveSync::Held::Not, now);
    if (!isDrained(moment)) {
      return poll(Kind::Drain, moment);
    }
    turn.release(now, Turn::Reason::Paused);
    return {Kind::Pause, {now + 100us}};
  }
  // Room comes first, so that a holder looks at the board once for each launch.
  if (!hasRoom(wait, moment)) {
    return poll(Kind::Poll, moment, turn.mustKeepQueueShort() ? 0ns : kSharedQueue / 2);
  }
  const std::optional<Verdict> verdict = holdForTurn(wait, moment);
  return verdict ? *verdict : go(now);
}

std::optional<Nanos> LaunchPolicy::onTick(Activity unseen) {
  meter.collect();
  const Nanos now = monotonicNow();
  if (unseen == Activity::Launching ||
      std::exchange(launchesSeen_, openBatches.launches()) != openBatches.launches()) {
    launchedAt_ = now;
  }
  const Nanos grace = turn.hasNeighbour() ? DutyCycle::kGrace : kTick;
  const bool isInCall = unseen == Activity::InCall;
  const bool isQuiet = !isInCall && meter.isIdle() && now - launchedAt_ >= grace;
  sealOpenedBefore(isQuiet ? now : now - kTick);
  if (isQuiet) {
    meter.collect();
  }
  const Moment moment{now, 0ns, meter.load(0, now)};
  const Meter::Load& load = moment.load;
  const Nanos idleAt = std::max({now + load.longestLeft - (isDrained(moment) ? grace : 0ns),
                                 meter.busyUntil(), launchedAt_}) +
                       grace;
  const Nanos overdueAt =
      std::max(meter.progressAt(), launchedAt_) +
      (isInCall ? kLongestHold : std::min(2 * load.expected + kTick, kLongestHold));

  if (!turn.isHeld() && load.isRunning) {
    turn.chargeOverrun(std::min(now - tendedAt_, kTick));
  } else if (turn.isHeld() && !isInCall && isDrained(moment) && now >= idleAt) {
    if (!dutyCycle_.isSteady() || now - idleAt >= DutyCycle::kSteadyGrace || !turn.mayLinger(now)) {
      turn.release(now, Turn::Reason::WentIdle);
    }
  } else if (turn.isHeld() && now >= overdueAt && turn.hasNeighbour()) {
    sealOpenedBefore(now);
    turn.release(now, Turn::Reason::Paused);
  } else if (turn.isHeld()) {
    turn.renew(now, now + load.longestLeft);
  }
  tendedAt_ = now;
  if (!turn.isHeld()) {
    return isDrained(moment) ? std::nullopt : std::optional(kTick);
  }
  return turn.hasNeighbour()
             ? std::clamp<Nanos>(idleAt - now, isInCall || idleAt < now ? DutyCycle::kGrace : 20us,
                                 1ms)
             : kTick;
}

}  // namespace tranche
