#include "limiter/policy/fair_queue.h"

#include "support/property.h"

namespace tranche::test {
namespace {

using State = Bid::State;
constexpr Nanos kNow = 1h;

BoardSlot bidder(uint64_t party, int share, State state = State::Waiting, int priority = 1) {
  return {.bid = {.party = party,
                  .until = kNow + 40ms,
                  .aboutUntil = kNow + 1s,
                  .priority = priority,
                  .share = static_cast<uint8_t>(share),
                  .state = state},
          .report = {}};
}

/// Gives the card for `turns[slot]` to the one that finds itself first, of which there must be one.
size_t playTurn(std::vector<BoardSlot>& slots, const std::vector<Nanos>& turns) {
  Rota rota;
  std::vector<std::pair<size_t, Rota::Outlook>> firsts;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    const Rota::Outlook outlook = rota.survey(slots, slot, kNow);
    if (slots[slot].bid.state == State::Waiting && !outlook.isNextAhead) {
      firsts.emplace_back(slot, outlook);
    }
  }
  RC_ASSERT(firsts.size() == 1U);
  const auto& [slot, outlook] = firsts.front();
  slots[slot].bid.virtualTime = outlook.virtualTime + Rota::toVirtual(turns[slot], outlook.weight);
  slots[slot].bid.virtualClock = outlook.virtualClock;
  return slot;
}

PROPERTY(Rota, GivesEachItsShareWhateverItsPriorityAndTurns) {
  std::vector<BoardSlot> slots;
  std::vector<Nanos> turns;
  for (int left = 100; left > 0 && slots.size() < 4; left -= slots.back().bid.share) {
    slots.push_back(bidder(slots.size() + 1, pick(1, left), State::Waiting, pick(0, 2)));
    turns.emplace_back(pick(5, 30) * 1ms);
  }
  std::vector<Nanos> held(slots.size());
  Nanos total{};
  for (int turn = 0; turn < 300; ++turn) {
    const size_t slot = playTurn(slots, turns);
    held[slot] += turns[slot];
    total += turns[slot];
  }
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    RC_ASSERT(held[slot] >= total * slots[slot].bid.share / 100 - 4 * (Rota::kLead + 30ms));
  }
}

TEST(Rota, NeverStarvesATenantWithNoShare) {
  std::vector slots{bidder(1, 100, State::Waiting, 0), bidder(2, 0)};
  size_t turnsOfTheSecond = 0;
  for (int turn = 0; turn < 1000; ++turn) {
    turnsOfTheSecond += playTurn(slots, {10ms, 10ms});
  }
  EXPECT_NEAR(turnsOfTheSecond, 10, 2);
}

TEST(Rota, LetsNoTenantSaveUpWhileItIsAway) {
  std::vector slots{bidder(1, 50), bidder(2, 50, State::Idle)};
  for (int turn = 0; turn < 1000; ++turn) {
    playTurn(slots, {10ms, 10ms});
  }
  slots[1].bid.state = State::Waiting;
  Nanos inARow{};
  for (; playTurn(slots, {10ms, 10ms}) == 1; inARow += 10ms) {
  }
  EXPECT_LE(inARow, Rota::kLag + 20ms);
}

TEST(Rota, PutsAnUrgentTenantFirstOnlyInsideItsShare) {
  std::vector slots{bidder(1, 50, State::Holding), bidder(2, 50, State::Waiting, 0)};
  slots[1].bid.virtualTime = Rota::toVirtual(Rota::kLead, 5000);
  EXPECT_TRUE(Rota().survey(slots, 0, kNow).isNextPressing);
  EXPECT_TRUE(Rota().survey(slots, 0, kNow).mustBeBrief);
  ++slots[1].bid.virtualTime;
  EXPECT_FALSE(Rota().survey(slots, 0, kNow).isNextAhead);
}

TEST(Rota, MakesABusyTenantBriefBesideALightOne) {
  std::vector slots{bidder(1, 50, State::Holding), bidder(2, 50, State::Idle)};
  EXPECT_FALSE(Rota().survey(slots, 0, kNow).mustBeBrief);
  slots[1].bid.lightUntil = kNow + 1ms;
  EXPECT_TRUE(Rota().survey(slots, 0, kNow).mustBeBrief);
}

TEST(Rota, IgnoresClaimsThatHaveLapsedOrReachTooFar) {
  std::vector slots{bidder(1, 50), bidder(2, 50, State::Holding)};
  EXPECT_NE(Rota().survey(slots, 0, kNow).holder, nullptr);
  for (const Nanos until : {kNow, kNow + 1h}) {
    slots[1].bid.until = until;
    EXPECT_EQ(Rota().survey(slots, 0, kNow).holder, nullptr);
  }
}

PROPERTY(Rota, TakesAnyBids) {
  std::vector slots{bidder(1, pick(0, 100))};
  auto any = [] { return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<int64_t>()); };
  while (slots.size() < 8) {
    Bid& bid = slots
                   .emplace_back(bidder(pick(0, 3), pick(0, 255), static_cast<State>(pick(0, 3)),
                                        static_cast<int>(any())))
                   .bid;
    bid.virtualTime = any();
    bid.virtualClock = any();
    bid.since = Nanos(any());
  }
  const Rota::Outlook outlook = Rota().survey(slots, 0, kNow);
  RC_ASSERT(outlook.weight > 0);
  RC_ASSERT(outlook.virtualTime >= 0);
  RC_ASSERT(outlook.next.value_or(1) != 0U);
}

}  // namespace
}  // namespace tranche::test
