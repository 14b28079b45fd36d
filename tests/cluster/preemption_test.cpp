#include <fmt/format.h>

#include "cluster/fixture.h"

namespace tranche::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// One card, filled by four small pods and a large one. CPUs and slots are plentiful.
class FullCard : public OnCluster {
 protected:
  void fill() {
    addNode("n1");
    for (const auto& [name, policy] :
         Strings{{"urgent", "PreemptLowerPriority"}, {"polite", "Never"}}) {
      cluster().call(
          "POST", "/apis/scheduling.k8s.io/v1/priorityclasses",
          {{"metadata", {{"name", name}}}, {"value", 1000}, {"preemptionPolicy", policy}});
    }
    for (const std::string name : {"a", "b", "large", "c", "d"}) {
      const int memory = name == "large" ? 8000 : 2000;
      cluster().addPod(sharePod(name, memory)
                           .with("/metadata/labels/app", name)
                           .bookedOn("n1", fmt::format("GPU-n1-0,NVIDIA,{},0:;", memory)));
      cluster().call(
          "PATCH", podPath(name) + "/status",
          {{"status",
            {{"phase", "Running"}, {"conditions", {{{"type", "Ready"}, {"status", "True"}}}}}}});
    }
  }

  std::vector<std::string> terminating() {
    std::vector<std::string> names;
    const Json pods = cluster().get(kPods);
    for (const Json& each : kube::itemsAt(pods, "items")) {
      if (!kube::at(each, "metadata", "deletionTimestamp").is_null()) {
        names.push_back(kube::textAt(each, "metadata", "name"));
      }
    }
    return names;
  }
};

TEST_F(FullCard, AnUrgentPodDisplacesTheFewestAndItsRoomIsHeld) {
  fill();
  Replica replica(cluster());
  cluster().addPod(sharePod("too-large", 20000).with("/spec/priorityClassName", "urgent"));
  cluster().addPod(sharePod("never", 6000).with("/spec/priorityClassName", "polite"));
  ASSERT_TRUE(getsEvent("too-large", "FilteringFailed"));
  ASSERT_TRUE(getsEvent("never", "FilteringFailed"));
  EXPECT_THAT(terminating(), IsEmpty());
  cluster().removePod("never");

  cluster().addPod(sharePod("urgent", 6000).with("/spec/priorityClassName", "urgent"));
  ASSERT_TRUE(getsEvent("urgent", "Preempting: waiting for less important pods to leave node n1"));
  EXPECT_TRUE(getsEvent("large", "Preempted"));
  EXPECT_THAT(terminating(), ElementsAre("large"));

  cluster().addPod(sharePod("newcomer", 6000));
  ASSERT_TRUE(getsEvent("newcomer", "FilteringFailed"));
  cluster().removePod("large");
  EXPECT_EQ(cluster().awaitNodeOf("urgent"), "n1");
  EXPECT_THAT(terminating(), IsEmpty());
  EXPECT_EQ(replica.metric("tranche_scheduler_evictions_total"), 1);
  EXPECT_THAT(cluster().audit().faults, IsEmpty());
}

TEST_F(FullCard, ADisruptionBudgetIsNeverBroken) {
  fill();
  const std::string budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
  cluster().call(
      "POST", budgets,
      {{"metadata", {{"name", "large"}}},
       {"spec", {{"minAvailable", 1}, {"selector", {{"matchLabels", {{"app", "large"}}}}}}}});
  const Replica replica(cluster());
  cluster().addPod(sharePod("urgent", 6000).with("/spec/priorityClassName", "urgent"));
  ASSERT_TRUE(getsEvent("urgent", "Preempting"));
  const std::vector<std::string> victims = terminating();
  EXPECT_THAT(victims, AllOf(testing::SizeIs(3), testing::Each(testing::Ne("large"))));
  for (const std::string& victim : victims) {
    cluster().removePod(victim);
  }
  EXPECT_EQ(cluster().awaitNodeOf("urgent"), "n1");
}

TEST_F(FullCard, KubeSchedulerEvictsForCpuOnlyWhereTheCardsCouldServe) {
  fill();
  addNode("wrong-type", {{.type = "NVIDIA T4"}});
  for (const std::string node : {"n1", "wrong-type"}) {
    cluster().addPod(PodJson("hog-" + node, {{"cpu", "96"}}).with("/spec/nodeName", node));
  }
  const Replica replica(cluster());
  cluster().addPod(PodJson("hopeless", {{"gpu", "1"}, {"cpu", "1"}})
                       .annotate(kube::kUseType, "H100")
                       .with("/spec/schedulerName", "tranche")
                       .with("/spec/priorityClassName", "urgent"));
  ASSERT_TRUE(getsEvent("hopeless", "FailedScheduling"));
  EXPECT_THAT(terminating(), IsEmpty());

  cluster().addPod(PodJson("urgent", {{"gpu", "1"}, {"gpumem", "8000"}, {"cpu", "1"}})
                       .annotate(kube::kUseType, "A10")
                       .with("/spec/schedulerName", "tranche")
                       .with("/spec/priorityClassName", "urgent"));
  for (const std::string victim : {"hog-n1", "large"}) {
    ASSERT_TRUE(soon([&] { return !terminating().empty(); }));
    ASSERT_THAT(terminating(), ElementsAre(victim));
    cluster().removePod(victim);
  }
  EXPECT_EQ(cluster().awaitNodeOf("urgent"), "n1");
}

}  // namespace
}  // namespace tranche::test
