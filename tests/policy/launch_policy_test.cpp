// LaunchPolicy's timing rules, to the microsecond. Here the test itself says what is in flight.

#include "limiter/policy/launch_policy.h"

#include <gtest/gtest.h>

#include <deque>

namespace tranche::test {
namespace {

using Kind = Verdict::Kind;

struct FakeCard {
  Nanos now = 1h;
  std::deque<BoardEntry> entries;
};

/// One process of a tenant with no share and no ceiling.
class FakeEnvironment {
 public:
  struct Budget {
    static unsigned ceiling() { return kWholeCard; }
    static Nanos balance(Nanos /*now*/) { return 1s; }
    static Nanos debtPaidAt() { return {}; }
  };

  struct Collectives {
    static bool isActive(Nanos /*now*/) { return false; }
    static bool isAwaited(Nanos /*now*/) { return false; }
    static bool isPeerHeld(Nanos /*now*/) { return false; }
    static void noteRunning(Nanos /*now*/) {}
    static void notePaused(Nanos /*now*/) {}
    static void noteQueued(Nanos /*now*/) {}
  };

  struct FakeBoard {
    std::deque<BoardEntry>& entries;
    size_t own;

    const FakeBoard& visit() const { return *this; }
    std::optional<size_t> index() const { return own; }
    void write(const BoardEntry& entry) const { entries[own] = entry; }
    void ring(size_t index) const { ++entries[index].bell; }
    void read(Vector<BoardEntry>& copy) const {
      copy.resize(entries.size());
      std::ranges::copy(entries, copy.begin());
    }
  };

  explicit FakeEnvironment(FakeCard& card)
      : card_(card), board_{card.entries, card.entries.size()} {
    card.entries.emplace_back();
  }

  Nanos now() const { return card_.now; }
  static uint64_t seed() { return 1; }
  static void collect() {}
  static InFlight inFlight(uint64_t /*lane*/, Nanos /*now*/) { return {}; }
  WorkHistory& history() { return history_; }
  static void noteInterleaved(Interleaved /*others*/, Nanos /*now*/) {}
  static void stopJoining() {}
  static void sealOpenedBefore(Nanos /*time*/) {}
  ShareOwner shareOwner() { return {board_.own + 1, 0, kDefaultPriority, page_}; }
  static Budget budget() { return {}; }
  static Collectives collectives() { return {}; }
  FakeBoard& board() { return board_; }

 private:
  FakeCard& card_;
  FakeBoard board_;
  WorkHistory history_;
  LedgerCard page_{};
};

struct Process {
  explicit Process(FakeCard& its) : card(its), env(its) {}

  Kind launch() {
    PendingLaunch launch;
    return policy.decide(launch).kind;
  }

  /// Launches work, and moves the clock to its end.
  void work(Nanos length) {
    ASSERT_EQ(launch(), Kind::Go);
    env.history().busy += length;
    env.history().progressAt = env.history().busyUntil = card.now += length;
    policy.onTick({});
  }

  FakeCard& card;
  FakeEnvironment env;
  LaunchPolicy<FakeEnvironment> policy{env};
};

class TwoTenants : public testing::Test {
 protected:
  /// The waiter has had the card for a while, so that the holder has the better claim to it.
  void SetUp() override {
    for (Process* process : {&holder, &waiter}) {
      process->work(10us);
      card.now += 10ms;
      process->policy.onTick({});
    }
    waiter.env.shareOwner().page.virtualTime +=
        FairQueue::toVirtual(20ms, FairQueue::kWholeWeight / 2);
  }

  /// How long it takes until the waiter is told to go.
  Nanos waitForTheCard(bool isHolderAlive) {
    const Nanos began = card.now;
    while (waiter.launch() != Kind::Go && card.now - began < 1s) {
      card.now += 1us;
      if (isHolderAlive) {
        holder.policy.onTick({});
      }
    }
    return card.now - began;
  }

  FakeCard card;
  Process holder{card};
  Process waiter{card};
};

TEST_F(TwoTenants, AHolderThatWorksInBurstsKeepsAnIdleCardFor150Us) {
  holder.work(1ms);
  EXPECT_EQ(waitForTheCard(true), 150us);
}

TEST_F(TwoTenants, ASteadyHolderKeepsAnIdleCardFor5MsMore) {
  for (int launch = 0; launch < 12; ++launch) {
    holder.work(1ms);
  }
  EXPECT_EQ(waitForTheCard(true), 150us + 5ms);
}

TEST_F(TwoTenants, TheTurnOfAHolderThatIsStoppedLapsesAfter40Ms) {
  ASSERT_EQ(holder.launch(), Kind::Go);
  EXPECT_EQ(waitForTheCard(false), 40ms);
}

TEST_F(TwoTenants, AHostBoundProcessDoesNotWaitForTheHolder) {
  holder.work(1ms);
  ASSERT_EQ(waiter.launch(), Kind::Queue);
  waiter.env.history().isHostBound = true;
  EXPECT_EQ(waiter.launch(), Kind::Go);
}

}  // namespace
}  // namespace tranche::test
