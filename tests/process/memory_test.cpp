#include <csignal>

#include "loads/memory_ways.h"
#include "support/host.h"

namespace tranche::test {
namespace {

constexpr uint64_t kCap = 4 * kGiB;
const Command kCapped = {"--memory", "4Gi"};

/// What a context takes outside NVML's figure for the process is estimated, a little high.
auto isAbout(uint64_t used) {
  return AllOf(Ge(used), Le(used + 8 * kMiB));
}

class EveryWay : public Host,
                 public testing::WithParamInterface<std::tuple<loads::MemoryWay, std::string>> {};

TEST_P(EveryWay, StopsAtTheCap) {
  const auto& [way, pids] = GetParam();
  std::vector<std::unique_ptr<Puppet>> puppets(way.processes);
  for (auto& puppet : puppets) {
    puppet = startOnCard({kPuppet}, limitedTo("4g") | Variables{{"TRANCHE_SIM_PIDS", pids}});
  }
  for (auto& puppet : puppets) {
    puppet->writeLine("way " + std::string(way.name) + " 12288");
  }
  for (auto& puppet : puppets) {
    EXPECT_EQ(puppet->answer().at(0), CUDA_ERROR_OUT_OF_MEMORY);
  }
  EXPECT_LE(peakOnCard(), kCap);
}

INSTANTIATE_TEST_SUITE_P(Memory, EveryWay,
                         testing::Combine(testing::ValuesIn(loads::memoryWays().begin(),
                                                            loads::memoryWays().end()),
                                          testing::Values("local", "no-figures")),
                         [](const auto& test) {
                           return testName(std::get<0>(test.param).name) + "_" +
                                  testName(std::get<1>(test.param));
                         });

class EveryNvml : public Host, public testing::WithParamInterface<std::string> {};

TEST_P(EveryNvml, LetsATenantReachItsCapAndNoMore) {
  const Variables pids{{"TRANCHE_SIM_PIDS", GetParam()}};
  const auto stranger = startOnCard({kPuppet}, pids);
  const uint64_t strangers = usedOnCard();
  const auto puppet = startOnCard(under(kCapped), pids);
  puppet->ask("fill");
  EXPECT_THAT(peakOnCard() - strangers, AllOf(Le(kCap), Ge(kCap * 98 / 100)));
}

INSTANTIATE_TEST_SUITE_P(Memory, EveryNvml,
                         testing::Values("local", "foreign", "zero", "no-figures", "empty",
                                         "refused"),
                         [](const auto& test) { return testName(test.param); });

using Memory = Host;

TEST_F(Memory, ANeighbourWithTheSamePidInAnotherNamespaceCostsNothing) {
  const Command asPidOne{"unshare", "--map-root-user", "--pid", "--kill-child"};
  if (execute(asPidOne + Command{"true"}).status != 0) {
    GTEST_SKIP() << "this host does not let us make namespaces";
  }
  const uint64_t alone = startOnCard(under(kCapped))->ask("fill");
  const auto neighbour = startOnCard(asPidOne + Command{kPuppet});
  EXPECT_EQ(startOnCard(under(kCapped, asPidOne + Command{kPuppet}))->ask("fill"), alone);
}

TEST_F(Memory, ComesBackAfterEveryKindOfRelease) {
  const auto puppet = startOnCard(under(kCapped));
  const uint64_t all = puppet->ask("fill");
  ASSERT_EQ(puppet->ask("free"), CUDA_SUCCESS);
  for (const char* order :
       {"borrow-from-pool 2000", "borrow-in-own-context 2000", "allocate 5000"}) {
    EXPECT_EQ(puppet->ask(order), order[0] == 'a' ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS);
    EXPECT_EQ(puppet->ask("fill"), all) << order;
    puppet->ask("free");
  }
  puppet->ask("fill");
  ASSERT_EQ(puppet->ask("reset"), CUDA_SUCCESS);
  ASSERT_EQ(puppet->ask("use 0"), CUDA_SUCCESS);
  EXPECT_EQ(puppet->ask("fill"), all);
}

TEST_F(Memory, ComesBackAfterTheDriverFails) {
  const uint64_t all = startOnCard(under(kCapped))->ask("fill");
  const auto puppet = start(under(kCapped), {{"TRANCHE_SIM_FAIL", "cuMemAllocAsync:999@1"}});
  puppet->ask("use 0");
  EXPECT_EQ(puppet->ask("borrow-from-pool 3000"), CUDA_ERROR_UNKNOWN);
  EXPECT_EQ(puppet->ask("fill"), all);
}

TEST_F(Memory, ComesBackWhenASiblingIsKilledThoughItsForkedWorkerLives) {
  const auto survivor = startOnCard({kPuppet}, limitedTo("4g"));
  const uint64_t all = survivor->ask("fill");
  survivor->ask("free");
  const auto victim = startOnCard({kPuppet}, limitedTo("4g"));
  victim->ask("fill");
  victim->ask("fork-idler");
  EXPECT_EQ(survivor->ask("fill"), 0);
  kill(victim->pid(), SIGKILL);
  uint64_t regained = 0;
  EXPECT_TRUE(eventually([&] { return (regained += survivor->ask("fill")) == all; }));
}

TEST_F(Memory, StaysCountedWhenAProcessClosesEveryDescriptor) {
  const auto daemon = startOnCard({kPuppet}, limitedTo("4g"));
  daemon->ask("allocate 2000");
  daemon->ask("close-descriptors");
  startOnCard({kPuppet}, limitedTo("4g"))->ask("fill");
  EXPECT_LE(peakOnCard(), kCap);
}

TEST_F(Memory, IsOneBudgetForTheDescendantsOfALimitedProcess) {
  const Variables noCache{{"CUDA_DEVICE_MEMORY_SHARED_CACHE", ""}};
  const auto first = start({"sh", "-c", R"(exec 3<&0; "$0" "use 0" "allocate 2000" <&3 |
                                           { read -r _; read -r _; "$0" "use 0" "allocate 2000" </dev/null; })",
                            kPuppet},
                           limitedTo("4g") | noCache);
  EXPECT_EQ(first->answer().at(0), CUDA_SUCCESS);
  EXPECT_EQ(first->answer().at(0), CUDA_ERROR_OUT_OF_MEMORY);
  const auto unrelated = startOnCard({kPuppet}, limitedTo("4g") | noCache);
  EXPECT_EQ(unrelated->ask("allocate 2000"), CUDA_SUCCESS);
}

TEST_F(Memory, IsShownAsTheCapByCudaAndBothFormsOfNvml) {
  const auto stranger = startOnCard({kPuppet});
  const uint64_t strangers = usedOnCard();
  const auto puppet = startOnCard(under(kCapped));
  for (const char* order : {"allocate 1000", "fill"}) {
    puppet->ask(order);
    const std::vector<uint64_t> cuda = puppet->askAll("cuda-figures");
    const std::vector<uint64_t> nvml = puppet->askAll("nvml-figures 0");
    const uint64_t free = cuda.at(0);
    const uint64_t used = usedOnCard() - strangers;
    EXPECT_THAT(cuda, testing::ElementsAre(Le(kCap - used), kCap, kCap));
    EXPECT_THAT(nvml, testing::ElementsAre(free, kCap, kCap - free, free, kCap, isAbout(used),
                                           kCap - free - nvml.at(5)));
  }
}

TEST_F(Memory, ThatIsShownAsFreeCanBeTaken) {
  const auto puppet = startOnCard(under(kCapped));
  const uint64_t free = puppet->ask("cuda-figures");
  EXPECT_EQ(puppet->ask("allocate " + std::to_string(free / kMiB)), CUDA_SUCCESS);
}

TEST_F(Memory, IsShownToAProcessThatUsesOnlyNvml) {
  const auto worker = startOnCard({kPuppet}, limitedTo("4g"));
  worker->ask("allocate 1000");
  EXPECT_THAT(start({kPuppet}, limitedTo("4g"))->askAll("nvml-figures 0").at(5),
              isAbout(usedOnCard()));
}

TEST_F(Memory, IsStillShownByNvmlOnceCudaHasStarted) {
  EXPECT_EQ(startOnCard({kPuppet}, limitedTo("4g"))->askAll("nvml-figures 0").at(1), kCap);
}

TEST_F(Memory, IsChargedToTheRightCardWhenCardsAreReordered) {
  const Variables caps{{"CUDA_DEVICE_MEMORY_LIMIT_0", "1g"},
                       {"CUDA_DEVICE_MEMORY_LIMIT_1", "3g"},
                       {"CUDA_VISIBLE_DEVICES", "1,0"}};
  const auto puppet = startOnCard({kPuppet}, limitedTo("") | caps);
  EXPECT_EQ(puppet->ask("create-on-card 1 2048"), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(puppet->ask("create-on-card 1 512"), CUDA_SUCCESS);
  puppet->ask("fill");
  EXPECT_EQ(usedOnCard(0), 512 * kMiB);
  EXPECT_THAT(usedOnCard(1), AllOf(Le(3 * kGiB), Ge(3 * kGiB * 98 / 100)));
}

TEST_F(Memory, UnderAContextsSizeRefusesTheContextWithBothFigures) {
  const auto puppet = start(under({"--memory", "100Mi"}));
  EXPECT_EQ(puppet->ask("use 0"), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_THAT(puppet->errors(),
              testing::MatchesRegex("[^\n]*context needs [0-9]+ MiB[^\n]*100 MiB cap[^\n]*\n"));
  EXPECT_LE(peakOnCard(), 100 * kMiB);
}

TEST_F(Memory, HoldsOnOlderDrivers) {
  for (const char* release : {"470", "535"}) {
    startOnCard(under(kCapped), {{"TRANCHE_SIM_DRIVER", release}})->ask("fill");
    EXPECT_THAT(peakOnCard(), AllOf(Le(kCap), Ge(kCap * 98 / 100))) << release;
  }
}

TEST_F(Memory, TakenByANewDriversCallIsFoundAndCounted) {
  const auto puppet = startOnCard(under(kCapped), {{"TRANCHE_SIM_DRIVER", "999"}});
  ASSERT_EQ(puppet->ask("allocate-by-new-call 2048"), CUDA_SUCCESS);
  EXPECT_TRUE(eventually([&] { return puppet->ask("cuda-figures") < 2 * kGiB; }));
  puppet->ask("fill");
  EXPECT_LE(peakOnCard(), kCap);
}

TEST_F(Memory, LetsProcessesStartWhileASiblingIsStoppedInMidAllocation) {
  const Variables tenant = limitedTo("15g");
  const auto stopped = startOnCard({kPuppet}, tenant);
  stopped->writeLine("way small 2000");
  kill(stopped->pid(), SIGSTOP);
  std::vector<std::unique_ptr<Puppet>> starters(16);
  for (auto& starter : starters) {
    starter = start({kPuppet, "use 0"}, tenant);
  }
  for (auto& starter : starters) {
    EXPECT_EQ(starter->answer().at(0), CUDA_SUCCESS);
  }
}

}  // namespace
}  // namespace tranche::test
