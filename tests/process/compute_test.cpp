// A slow host can only lengthen a run, so these assert the least time that fixed work may take.

#include "loads/compute_loads.h"
#include "support/host.h"

namespace tranche::test {
namespace {

/// Saved credit, and the work in flight when it ends.
constexpr Nanos kHeadStart = 80ms;

uint64_t leastTime(Nanos work, int ceiling) {
  return ((work - kHeadStart) * 100 / ceiling).count();
}

/// What one round of each load takes the simulated card, at the least.
const std::map<std::string_view, Nanos> kLeastRounds{{"20us", 10ms},
                                                     {"150us", 9ms},
                                                     {"1ms", 10ms},
                                                     {"25ms", 25ms},
                                                     {"mixed", 12ms},
                                                     {"rare-long", 11ms},
                                                     {"graph", 10ms},
                                                     {"overlapping-streams", 10ms},
                                                     {"contending-streams", 4ms},
                                                     {"per-thread-stream", 10ms},
                                                     {"deep-queue", 5ms},
                                                     {"device-copies", 20ms}};

class EveryLoad : public Host, public testing::WithParamInterface<loads::ComputeLoad> {};

TEST_P(EveryLoad, IsHeldToTheCeiling) {
  const std::string load = "load " + std::string(GetParam().name);
  const Nanos round = kLeastRounds.at(GetParam().name);
  const int64_t rounds = 300ms / round + 1;
  const auto limited = startOnCard(under({"--compute", "30"}));
  EXPECT_GE(limited->ask(load + " " + std::to_string(rounds)), leastTime(round * rounds, 30));
}

INSTANTIATE_TEST_SUITE_P(Compute, EveryLoad,
                         testing::ValuesIn(loads::busyLoads().begin(), loads::busyLoads().end()),
                         [](const auto& test) { return testName(test.param.name); });

using Compute = Host;

TEST_F(Compute, IsOneBudgetForATenantsProcesses) {
  const auto first = startOnCard({kPuppet}, limitedTo("", "20"));
  const auto second = startOnCard({kPuppet}, limitedTo("", "20"));
  const Nanos began = monotonicNow();
  first->writeLine("spin 150 1000");
  second->ask("spin 150 1000");
  first->answer();
  EXPECT_GE((monotonicNow() - began).count(), leastTime(300ms, 20));
}

TEST_F(Compute, DebtOutlivesTheProcessThatRanItUp) {
  const Nanos began = monotonicNow();
  for (int i = 0; i < 4; ++i) {
    execute({kPuppet, "use 0", "spin 1 100000"}, limitedTo("", "30"));
  }
  EXPECT_GE((monotonicNow() - began).count(), leastTime(300ms, 30));
}

TEST_F(Compute, IsLimitedOnTheRightCard) {
  const Variables limits{{"CUDA_DEVICE_SM_LIMIT_0", "10"}, {"CUDA_VISIBLE_DEVICES", "1,0"}};
  const auto puppet = startOnCard({kPuppet}, limitedTo("") | limits);
  puppet->ask("spin 1 1000");
  puppet->ask("use 1");
  EXPECT_GE(puppet->ask("spin 150 1000"), leastTime(150ms, 10));
}

TEST_F(Compute, HoldsThroughEveryLaunchCall) {
  const auto puppet = startOnCard(under({"--compute", "30"}));
  for (const std::string call : {"ptsz", "Ex", "Ex_ptsz", "Cooperative"}) {
    EXPECT_GE(puppet->ask("spin-by " + call), leastTime(200ms, 30)) << call;
  }
}

TEST_F(Compute, HoldsForSmallTransfersOnTheSecondCardOfAProcess) {
  const Variables limits{{"CUDA_DEVICE_SM_LIMIT_1", "30"}};
  const auto puppet = startOnCard({kPuppet}, limitedTo("") | limits);
  puppet->ask("transfer fill");
  puppet->ask("use 1");
  for (const std::string kind : {"fill", "copy"}) {
    EXPECT_GE(puppet->ask("transfer " + kind), leastTime(200ms, 30)) << kind;
  }
}

TEST_F(Compute, HoldsOnOneCardBetweenTheSameCallsOnAnother) {
  const auto puppet =
      startOnCard({kPuppet}, limitedTo("") | Variables{{"CUDA_DEVICE_SM_LIMIT_1", "20"}});
  EXPECT_GE(puppet->ask("fill-both-cards"), leastTime(200ms, 20));
}

TEST_F(Compute, AddsNothingToACaptureThatAStreamJoinsByAnEvent) {
  for (const std::string ceiling : {"50", "100"}) {
    EXPECT_EQ(startOnCard(under({"--compute", ceiling}))->ask("capture-across-streams"), 1000);
  }
}

TEST_F(Compute, HoldsOnAnOldDriver) {
  const auto puppet = startOnCard(under({"--compute", "20"}), {{"TRANCHE_SIM_DRIVER", "470"}});
  EXPECT_GE(puppet->ask("spin 200 1000"), leastTime(200ms, 20));
}

TEST_F(Compute, HoldsWhenTheDriverRefusesOurEvents) {
  const auto puppet =
      startOnCard(under({"--compute", "20"}), {{"TRANCHE_SIM_FAIL", "cuEventCreate:2"}});
  EXPECT_GE(puppet->ask("spin 20 10000"), leastTime(200ms, 20));
}

TEST_F(Compute, PassesALaunchsErrorOn) {
  const auto puppet =
      startOnCard(under({"--compute", "50"}), {{"TRANCHE_SIM_FAIL", "cuLaunchKernel:999@20"}});
  EXPECT_EQ(puppet->ask("queue 30 20"), CUDA_ERROR_UNKNOWN);
  EXPECT_EQ(puppet->ask("queue 30 20"), CUDA_SUCCESS);
}

class EveryHazard : public Host, public testing::WithParamInterface<std::string> {};

TEST_P(EveryHazard, CrashesNothing) {
  const Outcome outcome = execute(under({"--compute", "50", "--memory", "4Gi"},
                                        {kPuppet, "use 0", "queue 9 20", GetParam(), "exit"}));
  EXPECT_EQ(outcome.output, "0\n0\n0\n");
  EXPECT_EQ(outcome.errors, "");
  EXPECT_EQ(outcome.status, 0);
}

INSTANTIATE_TEST_SUITE_P(Compute, EveryHazard,
                         testing::Values("destroy-busy-streams", "destroy-busy-contexts",
                                         "capture-beside-launches", "spin-in-background",
                                         "queue 5 2000", "reset"),
                         [](const auto& test) { return testName(test.param); });

TEST_F(Compute, LetsAForkedChildExitInMidTurn) {
  const auto puppet = startOnCard(under({"--compute", "50"}));
  puppet->ask("queue 100 20");
  puppet->ask("fork");
  EXPECT_EQ(puppet->ask("exit"), 0);
  EXPECT_EQ(puppet->ask("queue 100 20"), CUDA_SUCCESS);
}

}  // namespace
}  // namespace tranche::test
