#include "limiter/tenant/credit.h"

#include <set>

#include "limiter/tenant/timeline.h"
#include "support/property.h"

namespace tranche::test {
namespace {

constexpr Nanos kStart = 1h;

PROPERTY(Credit, HoldsEveryStretchToTheCeiling) {
  const int ceiling = pick(1, 99);
  const Nanos longest = pick(1, 30'000) * 1us;
  std::atomic<int64_t> word = 0;
  const Credit credit(word, ceiling);
  std::vector<std::pair<Nanos, Nanos>> kernels;
  for (Nanos now = kStart; kernels.size() < 60;) {
    now = std::max(now + (pick(0, 9) == 0 ? pick(0, 2000) * 1ms : 0ms), credit.debtPaidAt());
    const Nanos length = longest * pick(1, 100) / 100;
    credit.spend(now, length);
    kernels.emplace_back(now, now + length);
    now += length;
  }
  const Nanos savings = std::max(Credit::kLongestBurst, Credit::kLongestSaving * ceiling / 100);
  for (size_t first = 0; first < kernels.size(); ++first) {
    Nanos busy{};
    for (const auto& [began, ended] : std::span(kernels).subspan(first)) {
      busy += ended - began;
      RC_ASSERT(busy <= (ended - kernels[first].first) * ceiling / 100 + savings + longest + 1us);
    }
  }
}

PROPERTY(Credit, GivesABusyTenantAllOfItsCeiling) {
  const int ceiling = pick(1, 99);
  std::atomic<int64_t> word = kStart.count();
  const Credit credit(word, ceiling);
  Nanos now = kStart;
  Nanos busy{};
  for (int kernel = 0; kernel < 100; ++kernel) {
    const Nanos length = pick(1, 500'000) * 1us;
    credit.spend(now, length);
    busy += length;
    now = std::max(now + length, credit.debtPaidAt());
  }
  RC_ASSERT(std::chrono::abs(busy - (now - kStart) * ceiling / 100) < 1us);
}

PROPERTY(Credit, NeverDelaysShortBurstsInsideTheCeiling) {
  const int ceiling = pick(1, 99);
  std::atomic<int64_t> word = 0;
  const Credit credit(word, ceiling);
  Nanos now = kStart;
  for (int burst = 0; burst < 20; ++burst) {
    const int length = pick(1, 40);
    for (int i = 0; i < length; ++i) {
      RC_ASSERT(credit.balance(now + i * 1ms) >= 0ns);
      credit.spend(now + i * 1ms, 1ms);
    }
    now += Nanos(length * 1ms) * 100 / ceiling + 1us;
  }
}

TEST(Credit, KeepsItsDebtWhenTheCeilingChanges) {
  std::atomic<int64_t> word = kStart.count();
  Credit(word, 10).spend(kStart, 30ms);
  Credit(word, 10).reprice(kStart, 60);
  EXPECT_EQ(Credit(word, 60).balance(kStart), -30ms);
  EXPECT_EQ(Credit(word, 60).debtPaidAt(), kStart + 50ms);
}

PROPERTY(Timeline, ChargesOverlappingWorkOnce) {
  std::array<SharedWord, kTimelineBins> bins{};
  const Timeline timeline(bins);
  std::set<int> covered;
  Nanos charged{};
  for (int stretch = 0; stretch < 20; ++stretch) {
    const int first = pick(1000, 1900);
    const int count = pick(1, 100);
    charged += timeline.add(
        {first * Timeline::kBin, (first + count) * Timeline::kBin, count * Timeline::kBin});
    for (int bin = first; bin < first + count; ++bin) {
      covered.insert(bin);
    }
  }
  RC_ASSERT(charged == std::ssize(covered) * Timeline::kBin);
}

PROPERTY(Timeline, ChargesSeparateWorkInFull) {
  std::array<SharedWord, kTimelineBins> bins{};
  const Timeline timeline(bins);
  Nanos now = kStart;
  for (int stretch = 0; stretch < 20; ++stretch) {
    const Nanos span = pick(1, 1000) * (pick(0, 1) == 0 ? 100ns : 400'000ns);
    const Nanos busy = span * pick(1, 100) / 100;
    RC_ASSERT(timeline.add({now, now + span, busy}) == busy);
    now += span;
  }
}

}  // namespace
}  // namespace tranche::test
