#include "scheduler/planned.h"

namespace tranche::test {
namespace {

class Webhook : public Planned {
 protected:
  Json admitted(Json pod) {
    EXPECT_EQ(admit(pod).denial, "");
    return pod;
  }
  std::vector<std::string> warningsFor(Json pod) { return admit(pod).warnings; }
  std::string guard(const Json& pod, const Json& old, const std::string& user = "someone") {
    return scheduler::guard(pod, old, user, settings, config).denial;
  }
};

TEST_F(Webhook, RoutesGpuPodsAndSetsNoVariables) {
  config.runtimeClassName = "nvidia";
  const PodJson pod = PodJson("pod", {{"gpu", "1"}, {"gpumem", "1000"}, {"priority", "0"}})
                          .with("/spec/containers/0/securityContext/privileged", true);
  EXPECT_EQ(admitted(pod), PodJson(pod)
                               .with("/spec/schedulerName", "tranche")
                               .with("/spec/runtimeClassName", "nvidia")
                               .json());
  EXPECT_EQ(
      admitted(PodJson(pod).with("/spec/runtimeClassName", "kata"))["spec"]["runtimeClassName"],
      "kata");
  EXPECT_EQ(
      admitted(PodJson(pod).with("/spec/schedulerName", "hami-scheduler"))["spec"]["schedulerName"],
      "hami-scheduler");
}

TEST_F(Webhook, WritesDefaultsIntoLimitsOnceOnly) {
  const Json pod = admitted(PodJson("pod", {{"gpumem-percentage", "100"}})
                                .init({{"gpu", "1"}})
                                .with("/spec/nodeName", "n"));
  EXPECT_EQ(pod["spec"]["initContainers"][0]["resources"]["limits"],
            (Json{{"nvidia.com/gpu", "1"}}));
  EXPECT_EQ(pod["spec"]["containers"][0]["resources"]["limits"],
            (Json{{"nvidia.com/gpu", "1"},
                  {"nvidia.com/gpumem-percentage", "100"},
                  {"nvidia.com/gpucores", "100"}}));
  EXPECT_EQ(admitted(pod), pod);
}

TEST_F(Webhook, LeavesOthersPodsUntouched) {
  const PodJson gpu("pod", {{"gpumem", "4Gi"}});
  for (const PodJson& pod : {PodJson("pod", {{"cpu", "1"}}).with("/spec/nodeName", "n"),
                             PodJson(gpu).with("/spec/schedulerName", "volcano"),
                             PodJson(gpu).with("/metadata/labels/hami.io~1webhook", "ignore"),
                             PodJson(gpu).annotate("kubernetes.io/config.mirror", "x")}) {
    EXPECT_EQ(admitted(pod), pod.json());
  }
  settings.takesDefaultScheduler = false;
  EXPECT_EQ(admitted(gpu), gpu.json());
}

TEST_F(Webhook, OverwriteEnvHidesCardsFromThoseWhoAskedForNone) {
  config.overwriteEnv = true;
  const Json all{{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "all"}};
  const Json none{{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "none"}};
  const Json plain = admitted(PodJson("pod", {}).with("/spec/containers/0/env/0", all));
  EXPECT_EQ(plain["spec"]["containers"][0]["env"], Json::array({all, none}));
  EXPECT_EQ(plain["spec"]["schedulerName"], "default-scheduler");
  EXPECT_EQ(admitted(plain), plain);
  const Json mixed = admitted(smallPod().app({}));
  EXPECT_FALSE(mixed["spec"]["containers"][0].contains("env"));
  EXPECT_EQ(mixed["spec"]["containers"][1]["env"], Json::array({none}));
}

TEST_F(Webhook, NodeNameNarrowsEveryAffinityTerm) {
  const std::string terms =
      "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/"
      "nodeSelectorTerms";
  const Json pod = admitted(smallPod()
                                .with("/spec/nodeName", "n")
                                .with(terms + "/0/matchExpressions/0/key", "a")
                                .with(terms + "/1/matchExpressions/0/key", "b"));
  EXPECT_FALSE(pod["spec"].contains("nodeName"));
  ASSERT_EQ(pod[Json::json_pointer(terms)].size(), 2);
  for (const Json& term : pod[Json::json_pointer(terms)]) {
    EXPECT_EQ(term["matchFields"].dump(),
              R"([{"key":"metadata.name","operator":"In","values":["n"]}])");
    EXPECT_TRUE(term.contains("matchExpressions"));
  }
}

TEST_F(Webhook, RefusesAPodWithNoContainers) {
  EXPECT_EQ(tryOut(PodJson("pod").json()), "pod has no containers");
}

TEST_F(Webhook, WarnsOfWhatIsAllowedButUnlikelyMeant) {
  EXPECT_THAT(warningsFor(smallPod()), IsEmpty());
  EXPECT_THAT(warningsFor(PodJson("pod", {{"gpumem", "100"}})),
              ElementsAre(HasSubstr("CUDA context")));
  EXPECT_THAT(warningsFor(smallPod().annotate(kube::kNodePolicy, "sprad")),
              ElementsAre(HasSubstr("acts as binpack")));
  EXPECT_THAT(warningsFor(smallPod().annotate(kube::kCardPolicy, "binpack,x")),
              ElementsAre(HasSubstr("chain")));
  EXPECT_THAT(warningsFor(smallPod().annotate(kube::kWeights, "x")),
              ElementsAre(HasSubstr("not be scheduled")));
}

TEST_F(Webhook, StripsABookingAndThenProtectsIt) {
  settings.trustedUsers = {"agent"};
  const PodJson booked = smallPod().bookedOn("n", "GPU-n-0,NVIDIA,1000,0:;");
  const Json copy = admitted(PodJson(booked)
                                 .annotate(kube::kBindPhase, "success")
                                 .annotate("mine", "x")
                                 .with("/metadata/labels/hami.io~1vgpu-node", "n"));
  EXPECT_EQ(copy["metadata"]["annotations"], (Json{{"mine", "x"}}));
  EXPECT_THAT(copy["metadata"]["labels"], IsEmpty());

  const PodJson edited = PodJson(booked).annotate(kube::kBooking, "GPU-n-0,NVIDIA,9000,0:;");
  EXPECT_THAT(guard(booked, {}), HasSubstr("take it out"));
  EXPECT_THAT(guard(edited, booked), HasSubstr("cannot be changed"));
  EXPECT_THAT(guard(PodJson(edited).with("/spec/schedulerName", "other"), booked),
              HasSubstr("cannot be changed"));
  EXPECT_EQ(guard(edited, booked, "agent"), "");
  EXPECT_EQ(guard(PodJson(booked).annotate("mine", "x"), booked), "");
}

}  // namespace
}  // namespace tranche::test
