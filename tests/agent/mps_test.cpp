#include <gmock/gmock.h>

#include "agent/allocator_fixture.h"
#include "agent/mps/mps_watch.h"

namespace tranche::test {
namespace {

/// The second card runs MPS.
class MpsNode : public AllocatorRig, public testing::Test {
 protected:
  MpsNode() {
    settings.device.node.mps.emplace();
    setMode(placement::kMpsMode);
    watch.emplace(settings, events);
  }

  void setMode(std::string_view mode) {
    allocator->updateFacts([&](NodeFacts& facts) { facts.discovery.gpus[1].card.mode = mode; });
  }
  void tendAt(std::chrono::seconds time) {
    watch->tend(allocator->read(MpsDemand::of), start_ + time);
  }

  static PodJson clientPod() { return sharePod("a", 3000, 25).annotate(kube::kMode, "mps"); }
  mps::Folder folder() const {
    return mps::Folder(TenantPaths(settings.folders).mps() / sim::idOfCard(1).text().view());
  }

  std::optional<MpsWatch> watch;

 private:
  Clock::time_point start_ = Clock::now();
};

TEST_F(MpsNode, AClientsGrantNamesItsSmsAndOutlivesTheAgent) {
  const std::string id = admit(clientPod());
  restart();
  allocator->renewFiles();
  const Result<Grant> grant = Grant::parse(grantOf(id));
  ASSERT_TRUE(grant);
  EXPECT_EQ(grant->mps.view(), kMpsFolder);
  EXPECT_EQ(*grant->limitsOn(sim::idOfCard(1)),
            (Limits{.memory = 3000U << 20U, .ceiling = 25, .share = 25, .overlaps = true}));
}

TEST_F(MpsNode, APodThatDidNotAskIsMovedOffIt) {
  const std::string booking = std::string(sim::idOfCard(1).text().view()) + ",NVIDIA,3000,25:;";
  const Owner owner = ownerOf(admit(sharePod("a", 3000, 25).bookedOn("n", booking)));
  EXPECT_EQ(CardId::parse(owner.booking.at(0).uuid), sim::idOfCard(0));
  EXPECT_FALSE(owner.terms.overlaps);
}

TEST_F(MpsNode, ADaemonIsWantedUntilItsLastClientHasGone) {
  const PodJson pod = clientPod();
  const std::string id = admit(pod);
  setMode(placement::kSharedMode);
  tendAt(0s);
  EXPECT_TRUE(fs::exists(folder().wantedMark()));
  erase(ownerOf(id).pod.uid);
  allocator->collect({}, {});
  tendAt(1s);
  EXPECT_FALSE(fs::exists(folder().wantedMark()));
}

TEST_F(MpsNode, AClientIsTerminatedJustBeforeItIsKilledAndOnlyOnce) {
  const std::string id = admit(clientPod());
  allocator->updateFacts(
      [](NodeFacts& facts) { facts.pods.begin()->second.pod.gracePeriod = 30s; });
  tendAt(0s);
  tendAt(27s);
  EXPECT_FALSE(fs::exists(folder().endings() / id));
  tendAt(28s);
  EXPECT_TRUE(fs::remove(folder().endings() / id));
  tendAt(29s);
  EXPECT_FALSE(fs::exists(folder().endings() / id));
}

TEST_F(MpsNode, AClientThatIsDeletedByForceIsTerminatedAtOnce) {
  const std::string id = admit(clientPod());
  tendAt(0s);
  erase(ownerOf(id).pod.uid);
  tendAt(1s);
  EXPECT_TRUE(fs::exists(folder().endings() / id));
}

}  // namespace
}  // namespace tranche::test
