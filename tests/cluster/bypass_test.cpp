// Pods that reach the node without the webhook's or the scheduler's help.
#include "cluster/node_fixture.h"

namespace tranche::test {
namespace {

using testing::Not;

TEST_F(OnGpuNode, PodsThatBypassTheSchedulerRunLimitedOrWaitWithAReason) {
  node().startAgent({.flags = {"--gpu-manager", "--wait-seconds=1"}});
  run(onCard(0, "named", {{"gpumem", "10000"}}).with("/spec/nodeName", kNode));
  expectHeldTo("named", 10000);
  run(uninvited("placed", {{"gpu", "1"}, {"gpumem", "12000"}}));
  expectHeldTo("placed", 12000);
  EXPECT_EQ(node().bookedCardOf("placed"), 1);
  EXPECT_TRUE(getsEvent("placed", "PlacedOnNode"));

  run(uninvited("waits", {{"gpu", "1"}, {"gpumem", "9000"}}));
  run(uninvited("slotless", {{"vcuda-core", "10"}, {"vcuda-memory", "4"}}));
  const Json replaceable = probing(uninvited("replaceable", {{"gpu", "1"}, {"gpumem", "17000"}})
                                       .with("/metadata/labels/app", "replaceable"));
  cluster().call("POST", "/api/v1/namespaces/default/replicationcontrollers",
                 {{"metadata", {{"name", "replaceable"}}},
                  {"spec",
                   {{"template",
                     {{"metadata", {{"labels", replaceable["metadata"]["labels"]}}},
                      {"spec", replaceable["spec"]}}}}}});
  EXPECT_TRUE(getsEvent("waits", "card 0 has 6384 of the 9000 MiB free"));
  EXPECT_TRUE(getsEvent("slotless", "InvalidGpuRequest"));
  EXPECT_TRUE(soon([&] {
    return !kube::itemsAt(cluster().get("/api/v1/events?fieldSelector=reason%3DEvicting"), "items")
                .empty();
  }));
  EXPECT_THAT(cluster().eventsOf("waits"), Not(HasSubstr("Evicting")));
  EXPECT_EQ(pod("slotless")["status"]["phase"], "Pending");

  cluster().call("DELETE", podPath("named"));
  expectHeldTo("waits", 9000);
  EXPECT_EQ(cluster().countPods("status.phase=Failed,metadata.name=waits"), 0);
  EXPECT_THAT(cluster().get("/api/v1/events").dump(), Not(HasSubstr("UnexpectedAdmissionError")));
}

TEST_F(OnGpuNode, WithTheWebhookDownGpuPodsAreRefusedAndOthersRun) {
  node().startAgent();
  replica().killExtender();
  EXPECT_THAT(cluster().tryPod(PodJson("gpu", {{"gpumem", "1000"}})).problem(),
              HasSubstr("failed calling webhook"));
  cluster().addPod(PodJson("plain", {}).with("/spec/nodeName", kNode));
  cluster().kubectl({"wait", "--for=condition=Ready", "pod/plain"});
}

class OnOldNode : public OnGpuNode {
  Recipe recipe() const override { return {{"controllers", "scheduler", "node"}, "1.20"}; }
};

TEST_F(OnOldNode, WithTheWebhookDownGpuPodsRunLimitedWhateverBookingTheyClaim) {
  node().startAgent();
  replica().killExtender();
  run(PodJson("whole", {{"gpu", "1"}}));
  expectHeldTo("whole", 16384);
  run(PodJson("forged", {{"gpu", "1"}, {"gpumem", "1000"}})
          .bookedOn(kNode, uuidOf(1) + ",NVIDIA,16000,100:;"));
  expectHeldTo("forged", 1000);
  EXPECT_NE(node().bookedCardOf("forged"), node().bookedCardOf("whole"));
  EXPECT_TRUE(getsEvent("forged", "its booking was not what its spec asks for"));
}

}  // namespace
}  // namespace tranche::test
