#include <gtest/gtest.h>

#include "limiter/metering/bottleneck.h"
#include "limiter/metering/open_batches.h"
#include "limiter/tenant/collective_sync.h"
#include "unit/tenant_fixture.h"

namespace tranche::test {
namespace {

class OneOpenBatch : public testing::Test {
 protected:
  static constexpr uint64_t kLane = 7;

  /// Opens a batch with one launch of 10 us, and returns how many more of 100 us can join.
  int join(int64_t room, Nanos length) {
    batches->open({.lane = kLane, .launches = 1, .expected = 10us}, room, length,
                  [](const Batch& /*displaced*/) { ADD_FAILURE(); });
    int joined = 0;
    while (joined < 1000 && counter().tryAdd(100us)) {
      ++joined;
    }
    return joined;
  }

  BatchCounter& counter() { return batches->counterAt(*batches->cellOf(kLane)); }

  std::unique_ptr<OpenBatches> batches = std::make_unique<OpenBatches>();
};

TEST_F(OneOpenBatch, IsFullAtItsCount) {
  EXPECT_EQ(join(5, 2ms), 5);
  const Batch batch = *batches->take(kLane);
  EXPECT_EQ(batch.launches, 6);
  EXPECT_EQ(batch.expected, 510us);
  EXPECT_FALSE(counter().tryAdd(1us));
  EXPECT_FALSE(batches->take(kLane));
}

TEST_F(OneOpenBatch, IsFullAtItsLength) {
  EXPECT_EQ(join(100, 2ms), 20);
}

TEST_F(OneOpenBatch, KeepsItsCountWhenJoiningIsStopped) {
  ASSERT_EQ(join(5000, 8ms), 80);
  batches->stopJoining();
  EXPECT_EQ(batches->take(kLane)->launches, 81);
}

/// Batches of 100 launches that take the host 3 ms, with `rest` after each.
bool isHostBound(Nanos kernel, Nanos rest) {
  Bottleneck bottleneck;
  for (Nanos now = 1h; now < 1h + 200ms; now += 3ms + rest) {
    bottleneck.note(now, now + 3ms, 100, 100 * kernel);
  }
  return bottleneck.isHost();
}

TEST(Bottleneck, IsTheHostIfTheCardWouldIdleBetweenLaunches) {
  EXPECT_TRUE(isHostBound(5us, 0ms));
  EXPECT_TRUE(isHostBound(24us, 0ms));
  EXPECT_FALSE(isHostBound(27us, 0ms));
}

TEST(Bottleneck, IgnoresRestsInWhichAnotherTenantCanTakeATurn) {
  EXPECT_FALSE(isHostBound(30us, 20ms));
}

/// One tenant on two cards, each of which has launched one collective.
class TwoRanks : public testing::Test {
 protected:
  TwoRanks() {
    other.ledger = &member.ledger;
    other.page = *member.ledger.card(*CardId::parse("GPU-00000000-0000-0000-0000-000000000001"));
    first.emplace(member.tenant).countCollective(now);
    second.emplace(other).countCollective(now);
  }

  const Nanos now = 1h;
  Scratch scratch;
  Member member{scratch / "ledger", {}};
  TenantCard other;
  std::optional<CollectiveSync> first;
  std::optional<CollectiveSync> second;
};

TEST_F(TwoRanks, TheOneThatIsACollectiveBehindIsAwaited) {
  EXPECT_FALSE(second->isAwaited(now));
  first->countCollective(now);
  EXPECT_TRUE(second->isAwaited(now));
  EXPECT_FALSE(first->isAwaited(now));
  EXPECT_FALSE(second->isAwaited(now + 2s));
}

TEST_F(TwoRanks, APauseHoldsThePeerUntilItEndsOrLapses) {
  first->notePaused(now);
  EXPECT_TRUE(second->isPeerHeld(now + 49ms));
  EXPECT_FALSE(second->isPeerHeld(now + 50ms));
  first->noteRunning(now);
  EXPECT_FALSE(second->isPeerHeld(now));
}

TEST_F(TwoRanks, OnlyOneWaitsForTheOthersTurn) {
  first->noteQueued(now);
  second->noteQueued(now);
  EXPECT_NE(first->isPeerHeld(now), second->isPeerHeld(now));
}

}  // namespace
}  // namespace tranche::test
