#include "agent/node/resizing.h"

#include "agent/node.h"
#include "agent/node/booking_check.h"
#include "kube/keys.h"
#include "state/units.h"

namespace tranche::test {
namespace {

class Resized : public TwoCards {
 protected:
  /// As the leader leaves the pod.
  void allow(const kube::Size& size, int bookedMemory, int bookedCores = 30) {
    add(pod.annotate(kube::kSizes, kube::formatSizes({{"app0", size}}))
            .annotate(kube::kBooking, booking(0, bookedMemory, bookedCores)));
  }

  std::string apply() {
    const Result<std::optional<Tenant>> next = resized(tenant, state);
    tenant = next && *next ? **next : tenant;
    return std::string(next ? "" : next.error().message());
  }

  Json report() {
    const std::array owners{static_cast<const Owner*>(&*tenant.owner)};
    return reportOn(state.pods.at("uid-pod"), owners);
  }

  bool hasShrunkAt(const Owner& audited, uint64_t mebibytes) {
    return hasShrunk(*tenant.owner, std::array{Usage{audited, 0, mebibytes * kMiB, {}, 0}});
  }

  PodJson pod = sharePod("pod", 8000, 30)
                    .bookedOn("n", booking(0, 8000, 30))
                    .annotate(kube::kApplied, "{}")
                    .with("/metadata/resourceVersion", "7");
  Tenant& tenant = state.tenants.at(grant(pod).id);
};

TEST_F(Resized, GrowthGoesIntoTheGrantAndIsReported) {
  EXPECT_TRUE(report().is_null());
  allow({12000, 50}, 12000, 50);
  EXPECT_TRUE(report().is_null());
  EXPECT_EQ(apply(), "");
  EXPECT_THAT(std::string(tenant.grant().text().view()),
              HasSubstr("memory=12582912000 ceiling=100 share=50"));
  EXPECT_EQ(report(),
            Json({{"annotations", {{kube::kApplied, R"({"app0":{"cores":50,"memory":12000}})"}}}}));
}

TEST_F(Resized, AShrinkKeepsItsRoomUntilALaterAuditFindsItFree) {
  const Owner before = *tenant.owner;
  allow({2000, 10}, 8000);
  EXPECT_EQ(apply(), "");
  EXPECT_EQ(report()["annotations"][kube::kBooking], booking(0, 8000, 10));
  EXPECT_EQ(report()["resourceVersion"], "7");
  EXPECT_EQ(Tenant::parse(tenant.toText())->owner->room().at(0).memory, 8000);
  const kube::Pod& next = add(sharePod("next", 9000).bookedOn("n", booking(0, 9000)));
  EXPECT_EQ(checkBooking(next, state)->whyPlacedHere, "its booked room was taken");

  EXPECT_FALSE(hasShrunkAt(before, 100));
  EXPECT_FALSE(hasShrunkAt(*tenant.owner, 2001));
  EXPECT_TRUE(hasShrunkAt(*tenant.owner, 2000));
  tenant.owner->kept.clear();
  EXPECT_EQ(report()["annotations"][kube::kBooking], booking(0, 2000, 10));
}

TEST_F(Resized, AContainerThatWaitsDoesNotHoldBackTheReportOnAnother) {
  add(pod.annotate(kube::kSizes, kube::formatSizes({{"app0", {2000, {}}}, {"other", {9000, {}}}})));
  EXPECT_EQ(apply(), "");
  Owner other = *tenant.owner;
  other.container = "other";
  const std::array<const Owner*, 2> owners{&*tenant.owner, &other};
  EXPECT_EQ(reportOn(state.pods.at("uid-pod"), owners)["annotations"][kube::kApplied],
            R"({"app0":{"memory":2000}})");
}

TEST_F(Resized, ForgedSizesTakeNobodysRoom) {
  grant(sharePod("neighbour", 6000).bookedOn("n", booking(0, 6000)));
  allow({9000, {}}, 8000);
  EXPECT_EQ(apply(), "its new size is not booked");
  allow({11000, {}}, 11000);
  EXPECT_EQ(apply(), "card 0 has 2000 of the further 3000 MiB free");
  EXPECT_EQ(tenant.owner->booking.at(0).memory, 8000);
  EXPECT_TRUE(report().is_null());
}

}  // namespace
}  // namespace tranche::test
