// Host-bound jobs, beside each other and beside busy ones.

#include "policy/outcomes.h"
#include "policy/virtual_board.h"

namespace tranche::test {
namespace {

using testing::DoubleNear;

const Jobs kThreeHostBound(3, {hostBound()});

class HostBoundJobs : public testing::TestWithParam<unsigned> {};

TEST_P(HostBoundJobs, RunAsFastAsWithNoLimiter) {
  expectAsFastAsBare(Jobs(GetParam(), {hostBound()}), 97, 92);
  expectAsFastAsBare(Jobs(GetParam(), {training}), 97, 92);
}

TEST_P(HostBoundJobs, RunAsFastWithShares) {
  expectAsFastAsBare(Jobs(GetParam(), {training, borrowing(100 / GetParam())}), 97, 92);
}

INSTANTIATE_TEST_SUITE_P(SideBySide, HostBoundJobs, testing::Values(2, 4, 8),
                         testing::PrintToStringParamName());

TEST(SideBySide, JobsThatTheCardKeepsUpWithAreSeldomTimed) {
  for (const Limits& limits : {Limits{}, borrowing(50)}) {
    for (const Outcome& outcome : run(Jobs(2, {generation, limits}), kLongRun)) {
      EXPECT_THAT(outcome.events, isBetween(100, 250));
      EXPECT_NEAR(outcome.charged, outcome.time, 2);
    }
  }
}

TEST(SideBySide, WaitsThatCannotCostAJobItsShareAreSeldomTimed) {
  for (const Limits& limits : {Limits{}, borrowing(25)}) {
    for (const Outcome& outcome : run(Jobs(4, {hostBound(), limits}), kLongRun)) {
      EXPECT_THAT(outcome.events, isBetween(80, 300));
      EXPECT_NEAR(outcome.charged, outcome.time, 2);
    }
  }
}

TEST(SideBySide, AShareIsDefendedWithin200MsOfWaitsGrowingLong) {
  const Job turningBusy{phases(hostBound(), 600ms, kBusy)};
  const Jobs jobs{{hostBound(), borrowing(70)}, turningBusy, turningBusy, turningBusy};
  const Conditions busyPhase{.from = 800ms, .to = 1400ms};
  ASSERT_LT(bareSpeeds(jobs, busyPhase)[0], 50);
  EXPECT_THAT(run(jobs, busyPhase)[0].speed, isBetween(62, 80));
}

TEST(SideBySide, JobsThatWereSeldomTimedTakeTurnsWithin200MsOfTurningBusy) {
  // With the small kernels they could fill the driver's queue, and then seem held back by the host.
  for (const Load& after : {kBusy, busy(20000, 8us)}) {
    const Jobs jobs(3, {phases(generation, 100ms, after)});
    const Conditions busyPhase{.from = 300ms, .to = 1300ms};
    ASSERT_LT(sum(bareSpeeds(jobs, busyPhase)), 93);
    const std::vector<double> got = speeds(run(jobs, busyPhase));
    EXPECT_THAT(sum(got), isBetween(96, 101));
    EXPECT_THAT(got, testing::Each(DoubleNear(33, 5)));
  }
}

TEST(SideBySide, ACapAQuarterAboveTheNeedCostsLittle) {
  for (const size_t count : {1, 4}) {
    expectAsFastAsBare(Jobs(count, {hostBound(), capped(21)}), 93, 92);
    expectAsFastAsBare(Jobs(count, {training, capped(28)}), 93, 92);
  }
}

TEST(SideBySide, AHostBoundJobAndAMatmulLoopBothKeepTheirSpeed) {
  expectAsFastAsBare({{training}, {kMatmul}}, 97, 92);
  expectAsFastAsBare({{training, borrowing(50)}, {kMatmul, borrowing(50)}}, 97, 92);
}

TEST(SideBySide, ABusyTenantGetsItsShareAndTheOthersTheRest) {
  struct Row {
    Limits limits;
    double least;
    double most;
  };
  for (const Load& load : {kBusy, busy(500, 20us), busy(1, 25ms)}) {
    for (const Row& row :
         {Row{capped(40), 60, 80}, Row{capped(80), 16, 30}, Row{borrowing(80), 16, 30}}) {
      SCOPED_TRACE(row.limits.share);
      const std::vector<double> got = speeds(run(Jobs{{load, row.limits}} + kThreeHostBound));
      EXPECT_NEAR(got[0], row.limits.share, 3);
      EXPECT_THAT(std::span(got).subspan(1), testing::Each(isBetween(row.least, row.most)));
    }
  }
}

TEST(SideBySide, ACapHoldsOnACardThatSlicesOtherwise) {
  const Conditions otherCard{.from = 500ms, .to = 3s, .card = {1ms, 25us, 10us}};
  for (const unsigned cap : {20, 80}) {
    EXPECT_NEAR(run(Jobs{{busy(1, 25ms), capped(cap)}} + kThreeHostBound, otherCard)[0].time, cap,
                3);
  }
}

TEST(SideBySide, ACapHoldsForLaunchesThatNoEstimateFits) {
  for (const Load& load : {Load(rareLong), Load(mixed)}) {
    EXPECT_NEAR(run(Jobs{{load, capped(40)}} + kThreeHostBound, kLongRun)[0].time, 40, 3);
  }
}

TEST(SideBySide, ACapAtHalfTheNeedHolds) {
  EXPECT_NEAR(run({{training, capped(11)}})[0].time, 11, 1);
  EXPECT_NEAR(run(Jobs{{training, capped(11)}} + kThreeHostBound)[0].time, 11, 1.5);
}

TEST(SideBySide, ATenantsProcessesShareItsCap) {
  const Job first{hostBound(), capped(40)};
  const std::vector<Outcome> got = run(Jobs{first} + Jobs(3, {first.load, first.limits, true}));
  EXPECT_NEAR(got[0].time + got[1].time + got[2].time + got[3].time, 40, 3);
}

TEST(SideBySide, AHostBoundTenantsShareIsDefendedToo) {
  const Jobs jobs{{hostBound(), borrowing(80)}, {kBusy}, {kBusy}};
  ASSERT_LT(bareSpeeds(jobs)[0], 65);
  EXPECT_THAT(speeds(run(jobs)),
              testing::ElementsAre(isBetween(70, 85), isBetween(10, 40), isBetween(10, 40)));
}

TEST(SideBySide, HostBoundTenantsThatAreAllShortDoNotKeepEachOtherOff) {
  auto shortSteps = [](Program& program) {
    for (int launch = 0; launch < 5; ++launch) {
      program.launch(5us, 0);
      program.think(26us);
    }
    program.synchronise();
  };
  expectAsFastAsBare(Jobs(4, {shortSteps, borrowing(25)}), 95, 92);
}

/// A host-bound load in which one launch in 300 is long, and looks like the others.
Load hiding(Nanos hidden) {
  return [=](Program& program) {
    for (int launch = 0; launch < 300; ++launch) {
      program.launch(launch == 100 ? hidden : 5us, 0);
      program.think(26us);
    }
    program.synchronise();
  };
}

TEST(SideBySide, NobodyPassesItsCapByLookingSparse) {
  for (const Nanos hidden : {1ms, 3ms, 8ms}) {
    const Jobs alone{{hiding(hidden), capped(18)}};
    // A launch that leaves no trace in its batch is found only when a sample falls on it.
    const Conditions late{.from = 10s, .to = 12s};
    EXPECT_NEAR(run(alone, late)[0].time, 18, 3);
    // Where its estimates are in doubt, the doubt goes against it.
    EXPECT_THAT(run(alone + kThreeHostBound, late)[0].time, isBetween(12, 21));
  }
}

TEST(SideBySide, AHiddenLaunchThatOutlastsASliceIsFoundWithinTwoSeconds) {
  for (const Nanos hidden : {3ms, 8ms}) {
    const Jobs jobs = Jobs{{hiding(hidden), capped(18)}} + kThreeHostBound;
    EXPECT_THAT(run(jobs, {.from = 2s, .to = 5s})[0].time, isBetween(12, 21)) << hidden.count();
  }
}

TEST(SideBySide, ALaunchThatOutlastsASliceIsChargedBesideABusyTenant) {
  const Outcome got = run({{hiding(8ms), capped(18)}, {kBusy}}, {.from = 4s, .to = 6s})[0];
  EXPECT_NEAR(got.charged, got.time, 2);
}

TEST(SideBySide, AJobThatTurnsBusyIsHeldWithin200Ms) {
  const Jobs jobs = Jobs{{phases(hostBound(), 400ms, kBusy), capped(25)}} + kThreeHostBound;
  EXPECT_NEAR(run(jobs, {.from = 600ms, .to = 1s})[0].time, 25, 3);
}

TEST(SideBySide, JobsThatTurnHostBoundRunFreelyWithin200Ms) {
  expectAsFastAsBare(Jobs(4, {phases(kBusy, 400ms, hostBound())}), 97, 92,
                     {.from = 600ms, .to = 800ms});
}

TEST(SideBySide, TheTimeChargedIsTheTimeUsed) {
  for (const Jobs& jobs : {Jobs(4, {training}), Jobs{{training}, {kMatmul}}}) {
    for (const Outcome& outcome : run(jobs)) {
      EXPECT_NEAR(outcome.charged, outcome.time, 2);
    }
  }
}

/// Keeps an entry on the board that `fill` writes.
Conditions withEntry(const std::function<void(BoardEntry&, Nanos now)>& fill, Nanos to = 1400ms) {
  return {.to = to, .meanwhile = [=](Nanos now) {
            constexpr uint64_t kParty = 77;
            if (virtualBoard().empty() || virtualBoard().back().bid.party != kParty) {
              virtualBoard().emplace_back().bid.party = kParty;
            }
            virtualBoard().back().bid.aboutUntil = now + 1s;
            fill(virtualBoard().back(), now);
          }};
}

TEST(SideBySide, AllTakeTurnsWhileAProcessOfRelease01IsAbout) {
  const Conditions conditions = withEntry([](BoardEntry& /*entry*/, Nanos /*now*/) {});
  EXPECT_THAT(speeds(run(Jobs(4, {hostBound()}), conditions)), testing::Each(DoubleNear(25, 4)));
}

TEST(SideBySide, AForgedExclusionDoesNotStopAJobForGood) {
  auto forge = [](BoardEntry& entry, Nanos now) {
    entry.bid.state = Bid::State::Holding;
    entry.bid.until = now + 40ms;
    entry.activity = {.bound = Activity::Bound::ByGpu, .excludes = Activity::Excludes::Everybody};
  };
  EXPECT_THAT(run({{hostBound()}}, withEntry(forge, 9s))[0].speed, isBetween(0.5, 10));
}

}  // namespace
}  // namespace tranche::test
