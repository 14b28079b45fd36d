// Jobs that started before an upgrade keep their library, and share files with newer ones.

#include "sim/settings.h"
#include "state/grant.h"
#include "support/crowded_host.h"
#include "util/failure.h"

namespace tranche::test {
namespace {

using testing::ElementsAre;

TEST(Release01, AGrantThatItsCommandWroteOpensWhole) {
  const std::string text = readFile(TRANCHE_SAMPLES "/grant-1.txt");
  const Grant grant = orFail(Grant::parse(text));
  EXPECT_EQ(grant.text().view(), text);
  EXPECT_EQ(grant.cards().front().limits.memory, 4 * kGiB);
  EXPECT_EQ(grant.cards().front().limits.ceiling, 80);
  EXPECT_EQ(grant.cards().front().limits.share, 30);
}

class BesideRelease01 : public CrowdedHost {
 protected:
  void SetUp() override {
    if (!fs::exists(oldLibrary_)) {
      GTEST_SKIP() << "./dev test builds " << oldLibrary_ << " from the git history";
    }
  }

  Variables tenant(const std::string& name, const std::string& limits) const {
    const std::string path = scratch() / name;
    writeFile(path, "tranche-grant 1\nname " + name + "\nledger " + path + ".ledger\nboards " +
                        scratch().path().native() + "\ncard " + sim::idOfCard(0).text().cString() +
                        " " + limits + " priority=1\nend\n");
    return {{"LD_PRELOAD", kLibrary}, {"TRANCHE_GRANT", path}};
  }

  Variables old(const Variables& tenant) const {
    return tenant | Variables{{"LD_PRELOAD", oldLibrary_}};
  }

 private:
  const std::string oldLibrary_ = TRANCHE_DEPS_DIR "/release-0.1/build/lib/libtranche.so";
};

TEST_F(BesideRelease01, TenantsTakeTurnsByTheirShares) {
  Puppets puppets;
  puppets.push_back(startBusy({kPuppet}, old(tenant("old", "memory=all ceiling=100 share=30"))));
  puppets.push_back(startBusy({kPuppet}, tenant("new", "memory=all ceiling=100 share=70")));
  EXPECT_THAT(partsOfTheWork(puppets), ElementsAre(isNear(30), isNear(70)));
}

TEST_F(BesideRelease01, BothKeepTheirCeilingsBesideAHostBoundJob) {
  const auto hostBound =
      startBusy({kPuppet}, tenant("small", "memory=all ceiling=100 share=0"), "1 5 30");
  const auto before = startOnCard({kPuppet}, old(tenant("old", "memory=all ceiling=20 share=20")));
  const auto after = startOnCard({kPuppet}, tenant("new", "memory=all ceiling=30 share=30"));
  const uint64_t done = hostBound->ask("done");
  before->writeLine("spin 280 1000");
  EXPECT_GE(Nanos(after->ask("spin 380 1000")), 1s);
  EXPECT_GE(Nanos(before->answer().at(0)), 1s);
  EXPECT_GT(hostBound->ask("done"), done);
}

TEST_F(BesideRelease01, ItsLedgerIsSharedAndItsBoardEntryIsShown) {
  const Variables shared = tenant("job", "memory=4294967296 ceiling=40 share=25");
  const auto before = startOnCard({kPuppet}, old(shared));
  ASSERT_EQ(before->ask("allocate 2048"), CUDA_SUCCESS);
  nlohmann::json shown;
  ASSERT_TRUE(eventually([&] {
    shown = cardStatus()["tenants"].at(0);
    return shown["memory_used_bytes"] > 2 * kGiB;
  }));
  EXPECT_EQ(shown["name"], "job");
  EXPECT_EQ(shown["memory_cap_bytes"], 4 * kGiB);
  EXPECT_EQ(shown["share_percent"], 25);
  EXPECT_EQ(shown["ceiling_percent"], 40);

  const auto after = startOnCard({kPuppet}, shared);
  EXPECT_EQ(after->ask("allocate 2048"), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(after->ask("allocate 1000"), CUDA_SUCCESS);
  EXPECT_EQ(before->ask("allocate 1000"), CUDA_ERROR_OUT_OF_MEMORY);
}

}  // namespace
}  // namespace tranche::test
