#include <nlohmann/json.hpp>

#include "support/host.h"

namespace tranche::test {
namespace {

class Bench : public Host {
 protected:
  Outcome bench(const Command& flags) const {
    return execute(Command{kTranche, "bench", "--simulate"} + flags);
  }
};

TEST_F(Bench, SaysThatItsFiguresAreSimulated) {
  const Outcome outcome = bench({"--json", "--only", "memory/plain"});
  const auto report = nlohmann::json::parse(outcome.output);
  EXPECT_EQ(report["simulated"], true);
  EXPECT_EQ(report["measures"][0]["name"], "memory/plain");
  EXPECT_EQ(report["measures"][0]["verdict"], "met");
  EXPECT_EQ(outcome.status, 0);
}

TEST_F(Bench, WarnsOfACardThatIsInUse) {
  const Command flags{"--only", "memory/pitched"};
  EXPECT_EQ(bench(flags).errors, "");
  const auto other = startOnCard({kPuppet});
  EXPECT_THAT(bench(flags).errors, HasSubstr("in use by 1 process"));
}

TEST_F(Bench, FailsALibraryThatLimitsNothing) {
  const Outcome outcome = bench({"--json", "--only", "memory/pitched", "--only", "share/10/25ms",
                                 "--library", kBuild / "tests/loader/libinner.so"});
  const auto measures = nlohmann::json::parse(outcome.output)["measures"];
  ASSERT_EQ(measures.size(), 2);
  EXPECT_EQ(measures[0]["verdict"], "missed");
  EXPECT_EQ(measures[1]["verdict"], "missed");
  EXPECT_EQ(outcome.status, 1);
}

TEST_F(Bench, RefusesWhatItCannotMeasure) {
  writeFile(scratch() / "text", "not a library");
  expectRefusal(bench({"--library", scratch() / "gone"}), "no file");
  expectRefusal(bench({"--library", scratch() / "text"}), "cannot be preloaded");
  expectRefusal(bench({"--only", "speed"}), "no measure");
}

using Demo = Host;

TEST_F(Demo, SaysWhichDriverItRanOn) {
  const Outcome outcome = execute({kTranche, "demo", "--simulate"});
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("simulated driver, not a GPU"), HasSubstr("asked")));
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
}

}  // namespace
}  // namespace tranche::test
