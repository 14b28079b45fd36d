// Where a pod may run on the node, and on what terms.
#include "agent/node/booking_check.h"
#include "agent/devices/health.h"
#include "agent/node.h"
#include "kube/formats.h"
#include "kube/keys.h"
#include "state/visible_cards.h"

namespace tranche::test {
namespace {

using namespace std::chrono_literals;

class BookingCheck : public TwoCards {
 protected:
  /// The booking and why it is new, or the refusal.
  std::string rule(const Json& pod) {
    const Result<CheckedBooking> ruling = checkBooking(add(pod), state);
    return ruling ? kube::formatBooking(ruling->booking) + ruling->whyPlacedHere
                  : std::string(ruling.error().message());
  }
};

TEST_F(BookingCheck, ASoundBookingStands) {
  grant(sharePod("first", 10000).bookedOn("n", booking(1, 10000)));
  EXPECT_EQ(rule(sharePod("pod", 6000).bookedOn("n", booking(1, 6000))), booking(1, 6000));
}

TEST_F(BookingCheck, ABookingThatIsNotTheSpecsIsReplaced) {
  for (const std::string& claim : {booking(0, 9000), booking(0, 1000, 50), booking(7, 1000),
                                   std::string("junk"), booking(0, 1000) + booking(1, 1000)}) {
    const std::string ruled = rule(sharePod("pod", 1000).bookedOn("n", claim));
    EXPECT_THAT(ruled, testing::ContainsRegex(",NVIDIA,1000,0:;it")) << claim;
  }
}

TEST_F(BookingCheck, TheLoserOfARaceMovesOrWaits) {
  grant(sharePod("winner", 10000).bookedOn("n", booking(0, 10000)));
  const Json loser = sharePod("loser", 9000).bookedOn("n", booking(0, 9000));
  EXPECT_EQ(rule(loser), booking(1, 9000) + "its booked room was taken");
  add(sharePod("on-its-way", 8000).bookedOn("n", booking(1, 8000)));
  EXPECT_THAT(rule(loser), HasSubstr("card 1 has 8000 of the 9000 MiB free"));
  state.waiting["uid-on-its-way"] = {};
  EXPECT_THAT(rule(loser), HasSubstr(booking(1, 9000)));
}

TEST_F(BookingCheck, ADeletedPodsRoomStaysTakenWhileItIsATenant) {
  state.discovery.gpus[1].card.healthy = false;
  const std::string id = grant(sharePod("gone", 10000).bookedOn("n", booking(0, 10000))).id;
  state.pods.clear();
  const Json next = sharePod("next", 9000).bookedOn("n", booking(0, 9000));
  EXPECT_THAT(rule(next), HasSubstr("card 0 has 6000 of the 9000 MiB free"));
  state.tenants.erase(id);
  EXPECT_EQ(rule(next), booking(0, 9000));
}

TEST_F(BookingCheck, InheritedPodsKeepTheirBookingsOrTheirWholeCards) {
  add(sharePod("hami", 10000).bookedOn("n", booking(0, 10000)));
  add(PodJson("nvidia", {{"gpu", "1"}}));
  state.inherited = {{"uid-hami", {uuidOf(1) + "-3"}}, {"uid-nvidia", {uuidOf(1)}}};
  EXPECT_THAT(rule(sharePod("pod", 6000)), HasSubstr(booking(0, 6000)));
  EXPECT_THAT(rule(sharePod("pod", 6001)), HasSubstr("no room"));
}

class TermsOf : public TwoCards {
 protected:
  Terms of(PodJson pod, const Strings& variables = {}) {
    for (const auto& [name, value] : variables) {
      pod.with("/spec/containers/0/env/-", {{"name", name}, {"value", value}});
    }
    return readLocalPod(pod, settings).terms.at(0);
  }

  const PodJson share = sharePod("pod", 1000, 30);
  const PodJson vcuda{"pod", {{"gpu", "1"}, {"vcuda-core", "20"}, {"vcuda-memory", "4"}}};
  const Strings force{{"GPU_CORE_UTILIZATION_POLICY", "force"}};
  const Strings pleas{{"GPU_CORE_UTILIZATION_POLICY", "disable"}, {"CUDA_DISABLE_CONTROL", "true"}};
};

TEST_F(TermsOf, CoresAreAShareUnlessForcedOrGpuManagers) {
  EXPECT_EQ(of(share), (Terms{30, 100}));
  EXPECT_EQ(of(share, force), (Terms{30, 30}));
  EXPECT_EQ(of(sharePod("pod", 1000), force), (Terms{0, 100}));
  EXPECT_EQ(of(vcuda), (Terms{20, 20}));
  for (const auto& [limit, ceiling] :
       std::map<std::string, unsigned>{{"50", 50}, {"5", 20}, {"900", 100}}) {
    EXPECT_EQ(of(PodJson(vcuda).annotate(kube::kVcudaCoreLimit, limit)), (Terms{20, ceiling}));
  }
  EXPECT_EQ(of(PodJson("pod", {{"gpu", "1"}, {"gpumem", "1"}, {"priority", "0"}})).priority, 0);
}

TEST_F(TermsOf, OnlyTheAdministratorLetsAPodLiftItsLimits) {
  settings.device.node.corePolicy = kube::CorePolicy::Force;
  EXPECT_EQ(of(share, pleas), (Terms{30, 30}));
  settings.allowsOverrides = true;
  EXPECT_EQ(of(share, pleas), (Terms{30, 100, 1, Terms::Mode::Exempt}));
}

TEST(Health, AFaultOfTheCardLastsForTheRecoveryTime) {
  const Health::Time start;
  Health health(10s, "48", "31");
  EXPECT_FALSE(health.note("a", 13, start));
  EXPECT_FALSE(health.note("a", 48, start));
  EXPECT_TRUE(health.isHealthy("a", start));
  EXPECT_TRUE(health.note("a", 31, start));
  EXPECT_TRUE(health.note("a", 79, start + 5s));
  EXPECT_FALSE(health.isHealthy("a", start + 14s));
  EXPECT_TRUE(health.isHealthy("b", start + 14s));
  EXPECT_TRUE(health.isHealthy("a", start + 15s));
  EXPECT_FALSE(Health(10s, "all", "").note("a", 79, start));
}

TEST(VisibleCards, AProgramChoosesAmongItsOwnCardsOnly) {
  Grant grant;
  for (const unsigned card : {2, 5}) {
    ASSERT_TRUE(grant.addCard({sim::idOfCard(card), {}}));
  }
  const auto seen = [&](std::optional<std::string_view> choice) {
    return std::string(visibleCards(grant, choice).view().substr(kVisibleVariable.size() + 1));
  };
  EXPECT_EQ(seen(std::nullopt), uuidOf(2) + "," + uuidOf(5));
  EXPECT_EQ(seen("1, 0"), uuidOf(5) + "," + uuidOf(2));
  EXPECT_EQ(seen("GPU-51300005"), uuidOf(5));
  EXPECT_EQ(seen("0,2,1"), uuidOf(2));
  EXPECT_EQ(seen(uuidOf(3)), "");
  EXPECT_EQ(seen(""), "");
}

}  // namespace
}  // namespace tranche::test
