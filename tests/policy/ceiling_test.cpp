// A job that is alone on the card.

#include "policy/outcomes.h"

namespace tranche::test {
namespace {

const std::map<std::string, Load> kLoads{
    {"20us", busy(500, 20us)},     {"150us", busy(60, 150us)}, {"1ms", kBusy},
    {"25ms", busy(1, 25ms)},       {"mixed", mixed},           {"rare-long", rareLong},
    {"deep-queue", busy(200, 1ms)}};

TEST(Ceiling, GivesABusyJobNeitherMoreNorLess) {
  for (const auto& [name, load] : kLoads) {
    for (const unsigned ceiling : {10, 30, 60}) {
      EXPECT_NEAR(run({{load, capped(ceiling)}}, kLongRun)[0].speed, ceiling, 1.5) << name;
    }
  }
}

TEST(Ceiling, CostsAJobThatNeedsLessNothing) {
  for (const Load& load : {server(3, 1ms, 12ms), server(100, 20us, 8ms), hostBound()}) {
    EXPECT_NEAR(run({{load, capped(30)}}, kLongRun)[0].speed, 100, 2);
  }
}

TEST(Ceiling, IsNoLimitWithABurstOf100) {
  for (const auto& [name, load] : kLoads) {
    EXPECT_THAT(run({{load, borrowing(30)}})[0].speed, isBetween(99, 100.1)) << name;
  }
}

TEST(Ceiling, PausesAJobOftenAndNotLong) {
  std::vector<Nanos> steps;
  run({{server(1, 1ms, 1us, &steps), capped(30)}});
  EXPECT_THAT(std::ranges::max(steps) / 1.0ms, isBetween(10, 50));
}

}  // namespace
}  // namespace tranche::test
