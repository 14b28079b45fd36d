#include <sys/resource.h>
#include <csignal>
#include <deque>

#include "host/container.h"
#include "sim/settings.h"
#include "state/board.h"
#include "state/grant.h"
#include "support/crowded_host.h"

namespace tranche::test {
namespace {

using testing::ElementsAre;

Command borrowing(const std::string& share) {
  return {"--compute", share, "--burst", "100"};
}

using Sharing = CrowdedHost;

// Each could take the whole card, so only the turns can divide it so.
TEST_F(Sharing, FollowsTheSharesWhateverTheKernels) {
  Puppets puppets;
  puppets.push_back(startBusy(under(borrowing("20")), {}, "1 25000"));
  puppets.push_back(startBusy(under(borrowing("30")), {}, "100 100"));
  puppets.push_back(startBusy(under(borrowing("50"))));
  EXPECT_THAT(partsOfTheWork(puppets), ElementsAre(isNear(20), isNear(30), isNear(50)));
}

TEST_F(Sharing, FollowsTheSharesWhenTheHostWorksBetweenSteps) {
  Puppets puppets;
  puppets.push_back(startBusy(under(borrowing("80")), {}, "10 1000 500"));
  puppets.push_back(startBusy(under(borrowing("20")), {}, "1 10000 500"));
  EXPECT_THAT(partsOfTheWork(puppets), ElementsAre(isNear(80), isNear(20)));
}

TEST_F(Sharing, IsByTenantAndNotByProcess) {
  Puppets puppets;
  puppets.push_back(startBusy(under({})));
  std::generate_n(std::back_inserter(puppets), 4,
                  [&] { return startBusy({kPuppet}, limitedTo("8g")); });
  EXPECT_THAT(partsOfTheWork(puppets),
              ElementsAre(isNear(50), isNear(12.5), isNear(12.5), isNear(12.5), isNear(12.5)));
}

TEST_F(Sharing, LeavesTheRestToTenantsWithNoShare) {
  Puppets puppets;
  puppets.push_back(startBusy(under(borrowing("60"))));
  puppets.push_back(startBusy(under({})));
  puppets.push_back(startBusy(under({"--priority", "0"})));
  EXPECT_THAT(partsOfTheWork(puppets), ElementsAre(isNear(60), isNear(20), isNear(20)));
}

TEST_F(Sharing, CannotBeMultipliedByNesting) {
  Puppets puppets;
  puppets.push_back(startBusy(under(borrowing("20"), under(borrowing("90")))));
  puppets.push_back(startBusy(under(borrowing("80"))));
  EXPECT_THAT(partsOfTheWork(puppets), ElementsAre(isNear(20), isNear(80)));
}

TEST_F(Sharing, GoesOnAsBeforeAfterAHolderWasStopped) {
  Puppets puppets;
  puppets.push_back(startBusy(under(borrowing("90"))));
  puppets.push_back(startBusy(under(borrowing("10"))));
  for (int stop = 0; stop < 3; ++stop) {
    const uint64_t stoppedAt = puppets[0]->ask("done");
    ASSERT_TRUE(eventually([&] { return puppets[0]->ask("done") > stoppedAt; }));
    kill(puppets[0]->pid(), SIGSTOP);
    const uint64_t before = puppets[1]->ask("done");
    ASSERT_TRUE(eventually([&] { return Nanos(puppets[1]->ask("done") - before) > 500ms; }));
    kill(puppets[0]->pid(), SIGCONT);
  }
  EXPECT_THAT(partsOfTheWork(puppets), ElementsAre(isNear(90), isNear(10)));
}

TEST_F(Sharing, ChangesWithSet) {
  Puppets puppets;
  puppets.push_back(startBusy(under(borrowing("20") + Command{"--name", "small"})));
  puppets.push_back(startBusy(under(borrowing("20"))));
  ASSERT_EQ(execute({kTranche, "set", "small", "--compute", "80"}).status, 0);
  EXPECT_THAT(partsOfTheWork(puppets), ElementsAre(isNear(80), isNear(20)));
}

class Containers : public CrowdedHost {
 protected:
  void SetUp() override {
    if (execute(contained("trial", {}, {"true"})).status != 0) {
      GTEST_SKIP() << "this host does not let us make namespaces";
    }
  }

  Command contained(const std::string& name, const Limits& limits, const Command& command) const {
    Grant grant;
    grant.name = decltype(grant.name)::of(name);
    grant.ledger = Path::of(scratch() / name, ".ledger");
    grant.boards = Path::of(scratch().path().native());
    EXPECT_TRUE(grant.addCard({sim::idOfCard(0), limits}));
    fs::create_directory(scratch() / name);
    writeFile(scratch() / name + "/grant", grant.text().cString());
    return host::containerWrapper(scratch() / name, kLibrary) +
           Command{"TRANCHE_SIM_MACHINE=" + scratch() / "machine"} + command;
  }
};

TEST_F(Containers, TakeTurnsAndAreSeenFromTheHost) {
  Puppets puppets;
  puppets.push_back(startBusy(contained("a", {.share = 25}, {kPuppet})));
  puppets.push_back(startBusy(contained("b", {.share = 75}, {kPuppet})));
  EXPECT_THAT(partsOfTheWork(puppets), ElementsAre(isNear(25), isNear(75)));
  EXPECT_EQ(cardStatus()["tenants"].at(1)["name"], "b");
}

TEST_F(Containers, KeepTheirGrantWhateverTheEnvironmentSays) {
  const Command loosen{"env", "CUDA_DEVICE_MEMORY_LIMIT=8g", "GPU_CORE_UTILIZATION_POLICY=disable",
                       "TRANCHE_GRANT="};
  const auto puppet = startOnCard(contained("a", {kGiB, 20, 20}, loosen + Command{kPuppet}));
  EXPECT_EQ(puppet->ask("allocate 1024"), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_GE(puppet->ask("spin 200 1000"), Nanos(600ms).count());
}

TEST_F(Containers, KeepTheirGrantWithNoWritableTemporaryFolder) {
  const std::string lockDown =
      R"(umask 077; mount -t tmpfs -o ro none /dev/shm; TMPDIR=/none exec "$0")";
  const auto puppet = startOnCard(contained("a", {kGiB}, {"sh", "-ec", lockDown, kPuppet}));
  EXPECT_EQ(puppet->errors(), "");
  EXPECT_EQ(puppet->ask("allocate 1024"), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(
      fs::status(Board(scratch().path().native(), sim::idOfCard(0)).path().view()).permissions(),
      fs::perms{0666});
}

TEST_F(Containers, GetAHardCapFromForce) {
  const Command force{"env", "GPU_CORE_UTILIZATION_POLICY=force", kPuppet};
  EXPECT_GE(startOnCard(contained("a", {.share = 20}, force))->ask("spin 200 1000"),
            Nanos(600ms).count());
}

TEST_F(Containers, DoNotStartCudaWithoutTheirGrant) {
  const Command command = contained("a", {}, {kPuppet});
  fs::remove(scratch() / "a/grant");
  const auto puppet = start(command);
  EXPECT_EQ(puppet->ask("use 0"), CUDA_ERROR_NOT_PERMITTED);
  EXPECT_THAT(puppet->errors(), HasSubstr("/run/tranche/tenant/grant"));
}

TEST_F(Containers, PassTheDoctor) {
  const Outcome outcome = execute(contained("a", {2 * kGiB, 20, 20}, {kTranche, "doctor"}));
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output,
              AllOf(HasSubstr("cap of 2048 MiB was refused"), HasSubstr("ceiling of 20%")));
}

class Collectives : public CrowdedHost {
 protected:
  /// Each puppet's kernels as a percent of the time that its steps took. Bare they would be 100.
  static std::vector<double> runSteps(const Puppets& ranks, int steps) {
    for (size_t place = 0; place < ranks.size(); ++place) {
      ranks[place]->writeLine("steps " + std::to_string(steps) + " " + std::to_string(place));
    }
    std::vector<double> percents;
    for (const auto& rank : ranks) {
      percents.push_back(100 * (steps * 100.0ms / Nanos(rank->answer().at(0))));
    }
    return percents;
  }
};

TEST_F(Collectives, OfTwoJobsOnTwoCardsBothMakeProgress) {
  Puppets ranks;
  for (const char* job : {"first", "second"}) {
    for (const char* card : {"0", "1"}) {
      const Variables place{{"CUDA_DEVICE_MEMORY_SHARED_CACHE", scratch() / job},
                            {"CUDA_VISIBLE_DEVICES", card}};
      ranks.push_back(startOnCard({kPuppet}, limitedTo("", "50") | place));
    }
  }
  EXPECT_THAT(runSteps(ranks, 15), testing::Each(AllOf(Ge(35), Le(55))));
}

TEST_F(Collectives, BetweenTwoTenantsDoNotRunUpDebts) {
  Puppets ranks;
  for (const char* card : {"0", "1"}) {
    ranks.push_back(startOnCard(under({"--compute", "30", "--gpu", card})));
  }
  ranks[0]->ask("spin 70 1000");  // So that their pauses do not start together.
  EXPECT_THAT(runSteps(ranks, 8), testing::Each(AllOf(Ge(17.5), Le(34))));
}

TEST_F(Collectives, AKernelThatWaitsForALaterLaunchFinishes) {
  const auto neighbour = startBusy(under({"--compute", "50"}));
  for (const Command& flags : {Command{"--compute", "10"}, Command{}}) {
    for (const char* order :
         {"wait-for-later-launch", "wait-beside-progress", "queue-behind-the-host"}) {
      EXPECT_EQ(startOnCard(under(flags))->ask(order), CUDA_SUCCESS) << order;
    }
  }
}

class Scale : public CrowdedHost {
 protected:
  Scale() {
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
  }

  Puppets startAndSpin(size_t count, const Command& command, const Variables& variables) const {
    Puppets puppets(count);
    std::ranges::generate(puppets, [&] { return startOnCard(command, variables | large); });
    std::ranges::for_each(puppets, [](auto& puppet) { puppet->writeLine("spin 2 1000"); });
    std::ranges::for_each(
        puppets, [](auto& puppet) { EXPECT_GE(puppet->answer().at(0), Nanos(2ms).count()); });
    return puppets;
  }

  const Variables large{{"TRANCHE_SIM_MODEL", "1t"}};
};

TEST_F(Scale, SixtyFourTenantsShareACard) {
  const Puppets puppets = startAndSpin(64, under(borrowing("1")), {});
  EXPECT_EQ(cardStatus(0, large)["tenants"].size(), 64);
}

TEST_F(Scale, ATenantHas512ProcessesAndTheNextIsRefused) {
  const Variables tenant = limitedTo("500g", "90");
  const Puppets puppets = startAndSpin(512, {kPuppet}, tenant);
  EXPECT_EQ(cardStatus(0, large)["tenants"].at(0)["processes"], 512);
  const auto extra = start({kPuppet}, tenant | large);
  EXPECT_EQ(extra->ask("use 0"), CUDA_ERROR_NOT_PERMITTED);
  EXPECT_THAT(extra->errors(), HasSubstr("512 processes"));
}

TEST_F(Scale, AFullBoardRefusesTheNextProcess) {
  std::deque<Board> others;
  while (others.size() < kMaxEntries) {
    ASSERT_EQ(others.emplace_back(scratch().path().native(), sim::idOfCard(0)).join(),
              Board::Membership::Joined);
    others.back().visit().write({.bid = {}, .report = {.takenAt = monotonicNow()}});
  }
  const auto extra = start(under({}));
  EXPECT_EQ(extra->ask("use 0"), CUDA_ERROR_NOT_PERMITTED);
  EXPECT_THAT(extra->errors(), HasSubstr("1024 processes"));
  others.pop_back();
  EXPECT_EQ(extra->ask("use 0"), CUDA_SUCCESS);
}

}  // namespace
}  // namespace tranche::test
