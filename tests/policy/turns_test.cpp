// Jobs that the card limits, and that therefore take turns.

#include "policy/outcomes.h"

namespace tranche::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

Jobs twentyThirtyFifty(const Load& first, const Load& second, const Load& third) {
  return {{first, capped(20)}, {second, capped(30)}, {third, capped(50)}};
}

void expectShares(const Jobs& jobs) {
  const std::vector<double> got = speeds(run(jobs, kLongRun));
  for (size_t job = 0; job < jobs.size(); ++job) {
    EXPECT_NEAR(got[job], jobs[job].limits.value_or(Limits{}).share, 1.5) << "job " << job;
  }
  EXPECT_THAT(sum(got), isBetween(97, 101));
}

TEST(Turns, FollowTheSharesWhateverTheLaunches) {
  expectShares(twentyThirtyFifty(kBusy, kBusy, kBusy));
  expectShares(twentyThirtyFifty(busy(1, 25ms), busy(400, 25us), busy(1, 10ms)));
  expectShares(twentyThirtyFifty(busy(500, 20us), busy(1, 25ms), kBusy));
  expectShares(twentyThirtyFifty(busy(1, 10ms), busy(1, 25ms), busy(400, 25us)));
}

TEST(Turns, FollowTheSharesOfJobsThatWaitEvery2Ms) {
  const Load steps = busy(10, 196us);
  expectShares(twentyThirtyFifty(steps, steps, steps));
}

TEST(Turns, FollowTheSharesWithNoCeilings) {
  expectShares({{kBusy, borrowing(80)}, {kBusy, borrowing(20)}});
}

TEST(Turns, GoRoundTenTenants) {
  expectShares(Jobs(10, {kBusy, capped(10)}));
}

TEST(Turns, AreEqualForTenantsWithNoShareHoweverManyProcessesEachHas) {
  const Jobs jobs = Jobs(2, {kBusy}) + Jobs(3, {kBusy, Limits{}, true});
  const std::vector<double> got = speeds(run(jobs, kLongRun));
  EXPECT_NEAR(got[0], 50, 1.5);
  EXPECT_NEAR(sum(got) - got[0], 50, 1.5);
}

TEST(Turns, FollowTheSharesOnAHostWithNoIdleCore) {
  const Jobs jobs = twentyThirtyFifty(kBusy, kBusy, kBusy);
  for (const int hogs : {1, 2}) {
    const Conditions conditions{.from = 500ms, .to = 3s, .hogsPerCore = hogs};
    const double total = sum(bareSpeeds(jobs, conditions));
    auto isPart = [&](double share) { return isBetween(share * total / 100 - 1.5, share + 1); };
    EXPECT_THAT(speeds(run(jobs, conditions)), ElementsAre(isPart(20), isPart(30), isPart(50)))
        << hogs << " hogs";
  }
}

const Conditions kShortOfCpu{.from = 500ms, .to = 6s, .hogsPerCore = 2};

TEST(Turns, LoseNoMoreToHogsWhenJobsWaitForAnEventOrACopy) {
  auto total = [](const Load& wait) {
    const Load load = busy(10, 1ms, wait);
    return sum(speeds(run(twentyThirtyFifty(load, load, load), kShortOfCpu)));
  };
  const double byStream = total(&Program::synchronise);
  EXPECT_NEAR(total([](Program& program) { program.await(program.mark()); }), byStream, 2);
  EXPECT_NEAR(total([](Program& program) { program.copyToHost(false); }), byStream, 2);
}

TEST(Turns, DoNotSleepThroughWorkThatACallDoesNotWaitFor) {
  std::vector<Nanos> forEvent;
  std::vector<Nanos> forCopy;
  const Load load = [&](Program& program) {
    program.launch(1ms, 0);
    const size_t early = program.mark();
    busy(10, 1ms, [&](Program&) {
      const Nanos began = program.elapsed();
      program.copyToHost(true);
      forCopy.push_back(program.elapsed() - began);
      program.await(early);
      forEvent.push_back(program.elapsed() - began);
      program.synchronise();
    })(program);
  };
  run(twentyThirtyFifty(load, load, load), kShortOfCpu);
  auto median = [](std::vector<Nanos>& times) {
    // The first are from the runs alone.
    times.erase(times.begin(), times.end() - 300);
    std::ranges::sort(times);
    return times[150];
  };
  EXPECT_LT(median(forCopy), 100us);
  EXPECT_LT(median(forEvent), 3ms);
}

TEST(Turns, LetALightTenantInSoon) {
  EXPECT_THAT(speeds(run({{server(1, 1ms, 3170us), capped(30)}, {kBusy, capped(60)}}, kLongRun)),
              ElementsAre(isBetween(88, 95), DoubleNear(60, 2)));
}

/// How much longer than its kernels an urgent server's requests take, at the 99th percentile.
Nanos addedToUrgentRequests(const Jobs& neighbours) {
  std::vector<Nanos> latencies;
  run(Jobs{{server(62, 100us, 19ms, &latencies), Limits{.share = 30, .priority = 0}}} + neighbours,
      {.to = 5s});
  // The first are from its run alone.
  latencies.erase(latencies.begin(), latencies.end() - 150);
  std::ranges::sort(latencies);
  return latencies[latencies.size() * 99 / 100] - 62 * 100us;
}

TEST(Turns, MakeAnUrgentTenantWaitForOneLaunchAtMost) {
  const Nanos added = addedToUrgentRequests({{busy(50, 1200us)}});
  EXPECT_GT(added, 1ms);
  EXPECT_LT(added, 1200us + 400us);
}

TEST(Turns, KeepHostBoundJobsFromDelayingAnUrgentTenantLong) {
  const Nanos added = addedToUrgentRequests(Jobs(3, {hostBound()}));
  EXPECT_GT(added, 100us);
  EXPECT_LT(added, 1500us);
}

}  // namespace
}  // namespace tranche::test
