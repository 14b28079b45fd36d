#include "scheduler/planned.h"

namespace tranche::test {
namespace {

using placement::Use;

class Resources : public Planned {
  void SetUp() override { addNode("n", {{}, {}}); }
};

TEST_F(Resources, AmountsArePerContainerAndPerCard) {
  EXPECT_EQ(tryLimits({{"gpu", "2"}, {"gpumem", "3k"}, {"gpucores", "30"}}),
            "n-1,3000,30:n-0,3000,30:;");
  EXPECT_EQ(tryLimits({{"gpu", "3"}, {"gpumem", "1000"}}), "NodeInsufficientDevice");
}

TEST_F(Resources, MemoryOrCoresAloneGetTheDefaultCount) {
  EXPECT_EQ(tryLimits({{"gpumem", "1000"}}), "n-1,1000,0:;");
  EXPECT_EQ(tryLimits({{"gpumem-percentage", "10"}}), "n-1,1600,0:;");
  EXPECT_EQ(tryLimits({{"gpucores", "10"}}), "n-1,16000,10:;");
  config.defaultCount = 2;
  EXPECT_EQ(tryLimits({{"gpumem", "1000"}}), "n-1,1000,0:n-0,1000,0:;");
  config.defaultCount = 0;
  EXPECT_THAT(tryLimits({{"gpumem", "1000"}}), HasSubstr("add nvidia.com/gpu: 1"));
}

TEST_F(Resources, ACountOfZeroIsNoCardButStillOurs) {
  Json pod = PodJson("pod", {{"gpu", "0"}});
  EXPECT_EQ(admit(pod).denial, "");
  EXPECT_EQ(pod["spec"]["schedulerName"], "tranche");
  EXPECT_EQ(tryUnadmitted(pod), "");
}

TEST_F(Resources, TheFilterRefusesMemoryOrCoresWithNoSlot) {
  for (const Strings& limits : {Strings{{"gpumem", "1000"}},
                                {{"gpu", "0"}, {"gpucores", "10"}},
                                {{"vcuda-core", "10"}, {"vcuda-memory", "4"}}}) {
    EXPECT_THAT(tryUnadmitted(PodJson("pod", limits)), HasSubstr("but for no card"));
  }
}

TEST_F(Resources, MebibytesBeatAPercentageWhichBeatsTheDefault) {
  addNode("n", {{.memory = 15999}});
  config.defaultMemory = 500;
  EXPECT_EQ(tryLimits({{"gpumem", "1000"}, {"gpumem-percentage", "50"}}), "n-0,1000,0:;");
  EXPECT_EQ(tryLimits({{"gpumem", "0"}, {"gpumem-percentage", "50"}}), "n-0,7999,0:;");
  EXPECT_EQ(tryLimits({{"gpumem-percentage", "0"}}), "n-0,500,0:;");
}

TEST_F(Resources, AboveAHundredIsRefusedOrCountsAsAHundred) {
  EXPECT_THAT(tryLimits({{"gpumem-percentage", "101"}}), HasSubstr("write 0 to 100"));
  EXPECT_EQ(tryUnadmitted(PodJson("pod", {{"gpu", "1"}, {"gpumem-percentage", "150"}})),
            "n-1,16000,0:;");
  EXPECT_EQ(tryLimits({{"gpumem", "1000"}, {"gpucores", "150"}}), "n-1,1000,100:;");
}

TEST_F(Resources, AWholeCardGetsAllCoresAndNothingElseDoes) {
  EXPECT_EQ(tryLimits({{"gpu", "1"}}), "n-1,16000,100:;");
  EXPECT_EQ(tryLimits({{"gpumem-percentage", "100"}}), "n-1,16000,100:;");
  EXPECT_EQ(tryLimits({{"gpumem", "0"}}), "n-1,16000,0:;");
  EXPECT_EQ(tryLimits({{"gpumem-percentage", "0"}}), "n-1,16000,0:;");
  EXPECT_EQ(tryLimits({{"gpu", "1"}, {"gpucores", "0"}}), "n-1,16000,0:;");
}

TEST_F(Resources, ConfiguredDefaultsAreHonoured) {
  config.defaultMemory = 2000;
  EXPECT_EQ(tryLimits({{"gpu", "1"}}), "n-1,2000,0:;");
  config.defaultCores = 25;
  EXPECT_EQ(tryLimits({{"gpu", "1"}}), "n-1,2000,25:;");
  config.defaultMemory = 0;
  EXPECT_EQ(tryLimits({{"gpu", "1"}}), "n-1,16000,25:;");
}

TEST_F(Resources, TheMemoryFactorMultipliesGpumemAndItsQuotaAlone) {
  config.memoryFactor = 1024;
  config.defaultMemory = 500;
  EXPECT_EQ(tryLimits({{"gpumem", "2"}}), "n-1,2048,0:;");
  EXPECT_EQ(tryLimits({{"gpumem-percentage", "10"}}), "n-1,1600,0:;");
  EXPECT_EQ(tryLimits({{"gpu", "1"}}), "n-1,500,0:;");
  EXPECT_THAT(tryLimits({{"gpumem", "4Gi"}}), testing::EndsWith("write nvidia.com/gpumem: 4"));
  cluster.put(kube::readQuota(quotaJson("q", {{"gpumem", "2"}}), config));
  EXPECT_EQ(tryLimits({{"gpumem", "2"}}), "n-1,2048,0:;");
  EXPECT_THAT(tryLimits({{"gpumem", "3"}}), HasSubstr("exceeding resource quota"));
}

TEST_F(Resources, LimitsComeBeforeRequestsKeyByKey) {
  EXPECT_EQ(tryOut(smallPod().with("/spec/containers/0/resources/requests",
                                   {{"nvidia.com/gpumem", "5"}, {"nvidia.com/gpucores", "7"}})),
            "n-1,1000,7:;");
}

TEST_F(Resources, NamesCanBeChanged) {
  config.countName = "example.com/card";
  config.memoryName = "example.com/mib";
  EXPECT_EQ(tryLimits({{"example.com/mib", "1000"}}), "n-1,1000,0:;");
}

TEST_F(Resources, PriorityAloneIsNoGpuPodAndMovesNothing) {
  Json pod = PodJson("pod", {{"priority", "0"}});
  const Json before = pod;
  admit(pod);
  EXPECT_EQ(pod, before);
  EXPECT_EQ(tryLimits({{"gpumem", "1000"}, {"priority", "0"}}), tryLimits({{"gpumem", "1000"}}));
}

TEST_F(Resources, ASizeThatCannotBeMeantIsRefusedWithItsSpelling) {
  for (const auto& [typed, meant] : Strings{{"4Gi", "4096"},
                                            {"1Gi", "1024"},
                                            {"4G", "4096"},
                                            {"512Mi", "512"},
                                            {"1536Mi", "1536"},
                                            {"4096m", "4096"},
                                            {"4GiB", "4096"},
                                            {"1.5g", "1536"},
                                            {"2147483648", "2048"},
                                            {"50%", "4096"},
                                            {"-1", "4096"},
                                            {"1e30", "4096"}}) {
    EXPECT_THAT(tryLimits({{"gpumem", typed}}),
                testing::EndsWith("write nvidia.com/gpumem: " + meant))
        << typed;
  }
  EXPECT_THAT(tryUnadmitted(PodJson("pod", {{"gpu", "1"}, {"gpumem", "4Gi"}})),
              HasSubstr("gpumem: 4096"));
  EXPECT_EQ(tryLimits({{"gpumem", "4Ki"}}), "n-1,4096,0:;");
  EXPECT_THAT(tryLimits({{"gpu", "500m"}}), HasSubstr("write a whole number"));
  EXPECT_THAT(tryLimits({{"gpu", "50"}}), HasSubstr("a container can have 16"));
}

TEST_F(Resources, GpuManagersBecomeTheSameRequestsOnTheSameCards) {
  occupy("n-0", 8000, 50);
  EXPECT_EQ(tryLimits({{"vcuda-core", "30"}, {"vcuda-memory", "16"}}), "n-0,4096,30:;");
  EXPECT_EQ(tryLimits({{"vcuda-core", "100"}, {"vcuda-memory", "1"}}), "n-1,16000,100:;");
  EXPECT_THAT(tryLimits({{"vcuda-core", "200"}}),
              HasSubstr("1/2 AllocatedCardsInsufficientRequest"));
  EXPECT_THAT(tryLimits({{"vcuda-core", "150"}}), HasSubstr("or 200 for whole cards"));
  EXPECT_THAT(tryLimits({{"vcuda-core", "50"}}), HasSubstr("needs tencent.com/vcuda-memory"));
  EXPECT_THAT(tryLimits({{"vcuda-memory", "4"}}), HasSubstr("alone gives no GPU"));
  EXPECT_THAT(tryLimits({{"vcuda-core", "50"}, {"vcuda-memory", "4Gi"}}),
              HasSubstr("vcuda-memory: 16"));
  EXPECT_THAT(tryLimits({{"vcuda-core", "100"}, {"gpumem", "4"}}), HasSubstr("keep one kind"));
  PodJson soft("pod", {{"vcuda-core", "30"}, {"vcuda-memory", "4"}});
  EXPECT_EQ(tryOut(soft.annotate(kube::kVcudaCoreLimit, "120")), "n-0,1024,30:;");
  EXPECT_THAT(tryOut(soft.annotate(kube::kVcudaCoreLimit, "50%")),
              HasSubstr("whole number of percent"));
}

TEST_F(Resources, ContainersSeeWhatEarlierOnesTook) {
  EXPECT_EQ(tryOut(PodJson("pod", {{"gpumem", "6000"}})
                       .app({})
                       .app({{"gpumem", "6000"}})
                       .app({{"gpumem", "6000"}})),
            "n-1,6000,0:;;n-1,6000,0:;n-0,6000,0:;");
  addNode("n", {{.slots = 1}});
  EXPECT_EQ(tryOut(smallPod().app({{"gpumem", "1000"}})), "1/1 CardTimeSlicingExhausted");
}

TEST_F(Resources, AnInitContainerIsBookedUntilItHasEnded) {
  PodJson pod = PodJson("pod")
                    .init({{"gpu", "1"}, {"gpumem", "12000"}})
                    .app({{"gpu", "1"}, {"gpumem", "5000"}, {"gpucores", "10"}})
                    .app({{"gpu", "1"}, {"gpumem", "5000"}});
  EXPECT_EQ(tryOut(pod), "n-1,12000,0:;n-1,5000,10:;n-1,5000,0:;");

  observe(
      pod.bookedOn("n", "GPU-n-0,NVIDIA,12000,0:;GPU-n-0,NVIDIA,5000,10:;GPU-n-0,NVIDIA,5000,0:;"));
  EXPECT_EQ(usedOn("n"), (Use{2, 12000, 10}));
  const auto endWith = [&](int code) {
    observe(pod.with("/status/initContainerStatuses/0",
                     {{"name", "init0"}, {"state", {{"terminated", {{"exitCode", code}}}}}}));
  };
  endWith(1);
  EXPECT_EQ(usedOn("n").memory, 12000);
  endWith(0);
  EXPECT_EQ(usedOn("n"), (Use{2, 10000, 10}));
}

TEST_F(Resources, AnInitContainerMayUseAnotherCardOrBeTheOnlyUser) {
  occupy("n-0", 10000);
  EXPECT_EQ(tryOut(PodJson("pod").init({{"gpumem", "12000"}}).app({{"gpumem", "6000"}})),
            "n-1,12000,0:;n-0,6000,0:;");
  EXPECT_EQ(tryOut(PodJson("pod").init({{"gpumem", "12000"}}).app({})), "n-1,12000,0:;;");
}

TEST_F(Resources, ASidecarAddsToTheAppsAndToLaterInitContainers) {
  addNode("n");
  const Strings large{{"gpu", "1"}, {"gpumem", "9000"}};
  EXPECT_EQ(tryOut(PodJson("pod").sidecar(large).app(large)), "1/1 CardInsufficientMemory");
  EXPECT_EQ(tryOut(PodJson("pod").sidecar(large).init(large).app({})),
            "1/1 CardInsufficientMemory");
  EXPECT_EQ(tryOut(PodJson("pod").init(large).sidecar(large).app({})), "n-0,9000,0:;n-0,9000,0:;;");
  observe(PodJson("pod").sidecar(large).app(large).bookedOn(
      "n", "GPU-n-0,NVIDIA,9000,0:;GPU-n-0,NVIDIA,5000,0:;"));
  EXPECT_EQ(usedOn("n"), (Use{2, 14000, 0}));
}

class Quotas : public Resources {
 protected:
  void setQuota(const Json& quota) { cluster.put(kube::readQuota(quota, config)); }
};

TEST_F(Quotas, UseIsSummedOverCardsAndPodsOfTheNamespace) {
  setQuota(quotaJson("q", {{"gpumem", "5k"}, {"gpucores", "50"}}));
  occupy("n-0", 2000, 20);
  observe(sharePod("foreign", 1)
              .with("/metadata/namespace", "other")
              .bookedOn("n", "GPU-n-0,NVIDIA,9000,0:;"));
  EXPECT_EQ(tryLimits({{"gpu", "2"}, {"gpumem", "1500"}}), "n-1,1500,0:n-0,1500,0:;");
  EXPECT_THAT(tryLimits({{"gpu", "2"}, {"gpumem", "1501"}}),
              HasSubstr("asks for 3002 MiB of nvidia.com/gpumem, and 3000 are left"));
  EXPECT_THAT(tryLimits({{"gpumem", "1"}, {"gpucores", "31"}}),
              HasSubstr("exceeding resource quota"));
  EXPECT_EQ(tryLimits({{"gpumem-percentage", "20"}}), "2/2 ResourceQuotaNotFit");
  EXPECT_EQ(tryLimits({{"gpu", "2"}, {"gpumem-percentage", "10"}}),
            "1/2 AllocatedCardsInsufficientRequest, 1/2 ResourceQuotaNotFit");
}

TEST_F(Quotas, ZeroBlocksAndAMissingKeyDoesNot) {
  setQuota(quotaJson("q", {{"gpucores", "0"}}));
  EXPECT_EQ(tryLimits({{"gpumem", "16000"}}), "n-1,16000,0:;");
  EXPECT_THAT(tryLimits({{"gpumem", "1"}, {"gpucores", "1"}}),
              HasSubstr("exceeding resource quota"));
}

TEST_F(Quotas, EachOfSeveralIsEnforced) {
  setQuota(quotaJson("tight", {{"gpumem", "1000"}}));
  setQuota(quotaJson("loose", {{"gpumem", "3000"}}));
  EXPECT_THAT(tryLimits({{"gpumem", "2000"}}), HasSubstr("exceeding"));
  cluster.eraseQuota("default", "tight");
  EXPECT_EQ(tryLimits({{"gpumem", "2000"}}), "n-1,2000,0:;");
  EXPECT_THAT(tryLimits({{"gpumem", "4000"}}), HasSubstr("exceeding"));
}

TEST_F(Quotas, ScopesChooseThePodsThatCount) {
  Json batch = quotaJson("batch", {{"gpumem", "1000"}});
  batch["spec"]["scopes"] = {"Terminating"};
  Json gold = quotaJson("gold", {{"gpumem", "500"}});
  gold["spec"]["scopeSelector"]["matchExpressions"] = {
      {{"scopeName", "PriorityClass"}, {"operator", "In"}, {"values", {"gold"}}}};
  setQuota(batch);
  setQuota(gold);
  occupy("n-0", 5000);
  EXPECT_EQ(tryOut(smallPod().with("/spec/activeDeadlineSeconds", 60)), "n-0,1000,0:;");
  EXPECT_THAT(tryOut(smallPod(2).with("/spec/activeDeadlineSeconds", 60)), HasSubstr("exceeding"));
  EXPECT_THAT(tryOut(smallPod().with("/spec/priorityClassName", "gold")), HasSubstr("exceeding"));
  EXPECT_EQ(tryOut(smallPod().with("/spec/priorityClassName", "tin")), "n-0,1000,0:;");
}

}  // namespace
}  // namespace tranche::test
