#include "agent/allocator_fixture.h"
#include "agent/audit/enforcer.h"
#include "support/property.h"
#include "util/failure.h"

namespace tranche::test {
namespace {

using Allocator = WithAllocator;

TEST_F(Allocator, ATenantsRoomIsFreeOnceItsPodAndItsProcessesHaveGone) {
  const std::string id = admit(sharePod("pod", 9000).bookedOn("n", booking(0, 9000)));
  allocator->collect({});
  EXPECT_EQ(grantedOn(0), 9000);
  erase("uid-pod");
  allocator->collect({id});
  EXPECT_EQ(grantOf(id), "");
  EXPECT_TRUE(allocator->isGranted(id));
  allocator->collect({});
  EXPECT_FALSE(allocator->isGranted(id));
}

TEST_F(Allocator, GrantsNothingIfTheNewBookingCannotBeRecorded) {
  onPatch = [] { return kube::Reply{503}; };
  EXPECT_ANY_THROW(admit(sharePod("pod", 16000)));
  EXPECT_EQ(grantedOn(0) + grantedOn(1), 0);
  for (const unsigned card : {0, 1}) {
    admit(sharePod(fmt::format("next-{}", card), 16000).bookedOn("n", booking(card, 16000)));
  }
  EXPECT_EQ(grantedOn(0) + grantedOn(1), 32000);
}

TEST_F(Allocator, WritesTheGrantOfARecordOfRelease01Again) {
  const std::string record = readFile(TRANCHE_SAMPLES "/record-1.json");
  const std::string id = Json::parse(record)["id"];
  fs::create_directories(settings.folders.state / "tenants" / id);
  writeFile(settings.folders.state / "tenants" / id / "record.json", record);
  restart();
  EXPECT_THAT(grantOf(id), HasSubstr(" memory=3145728000 ceiling=60 share=30 priority=0\n"));
}

}  // namespace
}  // namespace tranche::test
