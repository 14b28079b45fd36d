#include "limiter/policy/fair_queue.h"

#include "support/property.h"

namespace tranche::test {
namespace {

using State = Bid::State;
constexpr Nanos kNow = 1h;

BoardEntry bidder(uint64_t party, int share, State state = State::Waiting, int priority = 1) {
  return {.bid = {.party = party,
                  .until = kNow + 40ms,
                  .aboutUntil = kNow + 1s,
                  .priority = priority,
                  .share = static_cast<uint8_t>(share),
                  .state = state},
          .report = {}};
}

/// Gives the card for `turns[slot]` to the one that finds itself first, of which there must be one.
size_t playTurn(std::vector<BoardEntry>& entries, const std::vector<Nanos>& turns) {
  FairQueue fairQueue;
  std::vector<std::pair<size_t, FairQueue::Ranking>> firsts;
  for (size_t index = 0; index < entries.size(); ++index) {
    const FairQueue::Ranking ranking = fairQueue.rank(entries, index, kNow);
    if (entries[index].bid.state == State::Waiting && !ranking.isNextAhead) {
      firsts.emplace_back(index, ranking);
    }
  }
  RC_ASSERT(firsts.size() == 1U);
  const auto& [index, ranking] = firsts.front();
  entries[index].bid.virtualTime =
      ranking.virtualTime + FairQueue::toVirtual(turns[index], ranking.weight);
  entries[index].bid.virtualClock = ranking.virtualClock;
  return index;
}

PROPERTY(FairQueue, GivesEachItsShareWhateverItsPriorityAndTurns) {
  std::vector<BoardEntry> entries;
  std::vector<Nanos> turns;
  for (int left = 100; left > 0 && entries.size() < 4; left -= entries.back().bid.share) {
    entries.push_back(bidder(entries.size() + 1, pick(1, left), State::Waiting, pick(0, 2)));
    turns.emplace_back(pick(5, 30) * 1ms);
  }
  std::vector<Nanos> held(entries.size());
  Nanos total{};
  for (int turn = 0; turn < 300; ++turn) {
    const size_t index = playTurn(entries, turns);
    held[index] += turns[index];
    total += turns[index];
  }
  for (size_t index = 0; index < entries.size(); ++index) {
    RC_ASSERT(held[index] >=
              total * entries[index].bid.share / 100 - 4 * (FairQueue::kLead + 30ms));
  }
}

TEST(FairQueue, NeverStarvesATenantWithNoShare) {
  std::vector entries{bidder(1, 100, State::Waiting, 0), bidder(2, 0)};
  size_t turnsOfTheSecond = 0;
  for (int turn = 0; turn < 1000; ++turn) {
    turnsOfTheSecond += playTurn(entries, {10ms, 10ms});
  }
  EXPECT_NEAR(turnsOfTheSecond, 10, 2);
}

TEST(FairQueue, LetsNoTenantSaveUpWhileItIsAway) {
  std::vector entries{bidder(1, 50), bidder(2, 50, State::Idle)};
  for (int turn = 0; turn < 1000; ++turn) {
    playTurn(entries, {10ms, 10ms});
  }
  entries[1].bid.state = State::Waiting;
  Nanos inARow{};
  for (; playTurn(entries, {10ms, 10ms}) == 1; inARow += 10ms) {
  }
  EXPECT_LE(inARow, FairQueue::kLag + 20ms);
}

TEST(FairQueue, PutsAnUrgentTenantFirstOnlyInsideItsShare) {
  std::vector entries{bidder(1, 50, State::Holding), bidder(2, 50, State::Waiting, 0)};
  entries[1].bid.virtualTime = FairQueue::toVirtual(FairQueue::kLead, 5000);
  EXPECT_TRUE(FairQueue().rank(entries, 0, kNow).isNextPressing);
  EXPECT_TRUE(FairQueue().rank(entries, 0, kNow).mustKeepQueueShort);
  ++entries[1].bid.virtualTime;
  EXPECT_FALSE(FairQueue().rank(entries, 0, kNow).isNextAhead);
}

TEST(FairQueue, MakesABusyTenantBriefBesideALightOne) {
  std::vector entries{bidder(1, 50, State::Holding), bidder(2, 50, State::Idle)};
  EXPECT_FALSE(FairQueue().rank(entries, 0, kNow).mustKeepQueueShort);
  entries[1].bid.lightUntil = kNow + 1ms;
  EXPECT_TRUE(FairQueue().rank(entries, 0, kNow).mustKeepQueueShort);
}

TEST(FairQueue, IgnoresClaimsThatHaveLapsedOrReachTooFar) {
  std::vector entries{bidder(1, 50), bidder(2, 50, State::Holding)};
  EXPECT_NE(FairQueue().rank(entries, 0, kNow).holder, nullptr);
  for (const Nanos until : {kNow, kNow + 1h}) {
    entries[1].bid.until = until;
    EXPECT_EQ(FairQueue().rank(entries, 0, kNow).holder, nullptr);
  }
}

PROPERTY(FairQueue, TakesAnyBids) {
  std::vector entries{bidder(1, pick(0, 100))};
  auto any = [] { return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<int64_t>()); };
  while (entries.size() < 8) {
    Bid& bid = entries
                   .emplace_back(bidder(pick(0, 3), pick(0, 255), static_cast<State>(pick(0, 3)),
                                        static_cast<int>(any())))
                   .bid;
    bid.virtualTime = any();
    bid.virtualClock = any();
    bid.since = Nanos(any());
  }
  const FairQueue::Ranking ranking = FairQueue().rank(entries, 0, kNow);
  RC_ASSERT(ranking.weight > 0);
  RC_ASSERT(ranking.virtualTime >= 0);
  RC_ASSERT(ranking.next.value_or(1) != 0U);
}

}  // namespace
}  // namespace tranche::test
