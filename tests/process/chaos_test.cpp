#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "base/random.h"
#include "sim/settings.h"
#include "state/board.h"
#include "support/crowded_host.h"

namespace tranche::test {
namespace {

/// The longest wait for a turn, and room for a slow host.
constexpr Nanos kDeadline = 2s + 2s;

using Chaos = CrowdedHost;

TEST_F(Chaos, KillsStopsAndForksHarmNoNeighbour) {
  auto tenantOf = [&](size_t victim) {
    return limitedTo("3g", victim % 3 == 0 ? "" : "25") |
           Variables{{"CUDA_DEVICE_MEMORY_SHARED_CACHE", scratch() / std::to_string(victim % 3)},
                     {"CUDA_TASK_PRIORITY", std::to_string(victim % 3)}};
  };
  auto spawn = [&](size_t victim) {
    return start({kPuppet, "use 0", victim % 2 == 0 ? "keep-busy 3 1000" : "keep-busy 40 20"},
                 tenantOf(victim));
  };
  const auto witness = startOnCard(under({"--compute", "20"}));
  Puppets victims(6);
  for (size_t victim = 0; victim < victims.size(); ++victim) {
    victims[victim] = spawn(victim);
  }

  Dice dice(1);
  for (int blow = 1; blow <= 1000; ++blow) {
    const size_t victim = dice.between(0, victims.size() - 1);
    sleepFor(dice.between(0, 4000) * 1us);  // To land anywhere in its work.
    if (const uint64_t kind = dice.between(0, 4); kind == 0) {
      kill(victims[victim]->pid(), SIGKILL);
      ASSERT_EQ(victims[victim]->finish(kPatience), 128 + SIGKILL) << victims[victim]->errors();
      victims[victim] = spawn(victim);
    } else if (kind == 1) {
      victims[victim]->writeLine("fork-briefly");
    } else {
      kill(victims[victim]->pid(), kind == 2 ? SIGSTOP : SIGCONT);
    }
    if (blow % 5 == 0) {
      ASSERT_LT(Nanos(witness->ask("spin 1 200")), kDeadline) << "after blow " << blow;
    }
  }

  for (const auto& victim : victims) {
    kill(victim->pid(), SIGCONT);
    victim->writeLine("cuda-figures");
    while (victim->answer().size() != 3) {
    }
    const uint64_t done = victim->ask("done");
    EXPECT_TRUE(eventually([&] { return victim->ask("done") > done; }));
    EXPECT_EQ(victim->errors(), "");
  }
  victims.clear();
  EXPECT_EQ(witness->finish(kPatience), 0);
  for (size_t tenant = 0; tenant < 3; ++tenant) {
    EXPECT_EQ(start({kPuppet}, tenantOf(tenant))->askAll("nvml-figures 0").at(5), 0);
  }
  EXPECT_EQ(usedOnCard(), 0);
  EXPECT_THAT(cardStatus()["tenants"], testing::IsEmpty());
}

struct Vandal {
  std::string name;
  void (*strike)(const fs::path& board, Dice& dice);
};

void scribble(const fs::path& board, Dice& dice) {
  std::string bytes(dice.between(1, 2000), '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(dice.between(0, 255)); });
  const File file = File::open(board.c_str(), O_WRONLY);
  EXPECT_GT(
      pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(dice.between(0, 600))), 0);
}

void forge(const fs::path& board, Dice& dice) {
  auto any = [&] {
    return static_cast<int64_t>(dice.between(0, UINT64_MAX - 1)) >> dice.between(0, 63);
  };
  auto anyTime = [&] { return dice.between(0, 1) == 0 ? Nanos(any()) : monotonicNow() + 20ms; };
  Board forger(board.parent_path().native(), sim::idOfCard(0));
  forger.join();
  BoardEntry entry;
  entry.bid = {1,
               anyTime(),
               anyTime(),
               anyTime(),
               anyTime(),
               anyTime(),
               any(),
               any(),
               static_cast<int32_t>(any()),
               static_cast<uint8_t>(any()),
               static_cast<Bid::State>(dice.between(0, 3))};
  forger.visit().write(entry);
}

const std::vector<Vandal> kVandals{
    {"truncates",
     [](const fs::path& board, Dice& dice) {
       fs::resize_file(board, dice.between(0, 1) * dice.between(0, 600));
     }},
    {"scribbles", scribble},
    {"forges", forge},
    {"deletes", [](const fs::path& board, Dice&) { fs::remove(board); }},
    {"putsAPipe",
     [](const fs::path& board, Dice&) {
       fs::remove(board);
       mkfifo(board.c_str(), 0666);
     }},
};

class Vandalism : public CrowdedHost, public testing::WithParamInterface<Vandal> {};

TEST_P(Vandalism, CrashesNobodyAndLiftsNoCeiling) {
  Puppets puppets(2);
  std::ranges::generate(puppets, [&] {
    return startOnCard(under({"--compute", "30", "--memory", "1Gi"}));
  });
  const fs::path board = Board(scratch().path().native(), sim::idOfCard(0)).path().view();
  const std::jthread vandal([&](const std::stop_token& stop) {
    for (Dice dice(1); !stop.stop_requested(); sleepFor(dice.between(0, 3000) * 1us)) {
      GetParam().strike(board, dice);
    }
  });
  std::ranges::for_each(puppets, [](auto& puppet) { puppet->writeLine("spin 260 1000"); });
  for (const auto& puppet : puppets) {
    EXPECT_GE(Nanos(puppet->answer().at(0)), 600ms);
    EXPECT_EQ(puppet->ask("allocate 1024"), CUDA_ERROR_OUT_OF_MEMORY);
  }
  EXPECT_EQ(execute({kTranche, "status"}).status, 0);
  for (const auto& puppet : puppets) {
    EXPECT_EQ(puppet->finish(kPatience), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Board, Vandalism, testing::ValuesIn(kVandals),
                         [](const auto& test) { return test.param.name; });

TEST_F(Chaos, AHolderThatNeverLeavesDelaysNobodyPastTheDeadline) {
  Board hog(scratch().path().native(), sim::idOfCard(0));
  hog.join();
  const std::jthread renewer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); sleepFor(10ms)) {
      const Nanos soon = monotonicNow() + 250ms;
      hog.visit().write(
          {.bid = {.party = 1, .until = soon, .aboutUntil = soon, .state = Bid::State::Holding},
           .report = {}});
    }
  });
  EXPECT_THAT(Nanos(startOnCard(under({"--compute", "50"}))->ask("spin 1 200")),
              AllOf(Ge(1s), Le(kDeadline)));
}

TEST_F(Chaos, LocksOnTheWholeBoardKeepNobodyFromStarting) {
  const File file =
      File::openOrCreate(Board(scratch().path().native(), sim::idOfCard(0)).path().cString(), 0666);
  ASSERT_TRUE(file.tryLock(0, 0));
  const auto puppet = startOnCard(under({"--compute", "30"}));
  EXPECT_GE(Nanos(puppet->ask("spin 200 1000")), 400ms);
  EXPECT_THAT(puppet->errors(), HasSubstr("share is not guaranteed"));
}

TEST_F(Chaos, OnlyTheBoardCanBeWrittenByAnotherUser) {
  fs::permissions(scratch().path(), fs::perms{01777});
  const auto byRun = startOnCard(under({}));
  const auto byName = startOnCard({kPuppet}, limitedTo("1g"));
  std::vector<std::string> writable;
  for (const fs::directory_entry& file : fs::directory_iterator(scratch().path())) {
    if ((file.status().permissions() & fs::perms{022}) != fs::perms::none &&
        file.path().stem() != "machine") {
      writable.push_back(file.path().filename());
    }
  }
  EXPECT_THAT(writable, testing::ElementsAre(testing::StartsWith("tranche.board1.")));
}

}  // namespace
}  // namespace tranche::test
