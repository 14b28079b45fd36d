// What a container gets, in each way of injecting it.
#include <csignal>

#include "cluster/node_fixture.h"

namespace tranche::test {
namespace {

using testing::ElementsAre;
using testing::Not;
using testing::SizeIs;

struct Platform {
  const char* name;
  Recipe recipe;
  std::string way;
};

class OnPlatform : public OnGpuNode, public testing::WithParamInterface<Platform> {
 protected:
  Recipe recipe() const override { return GetParam().recipe; }

  void expectCap(const std::string& pod, const std::string& container, uint64_t mebibytes) {
    EXPECT_THAT(node().findingsOf(pod, container), isHeldTo(SizeIs(1), mebibytes)) << container;
  }
};

TEST_P(OnPlatform, ManifestsOfHamiAndGpuManagerRunWithinTheirLimits) {
  // The toolkit's spec is there in each case, so only the runtime decides the way.
  node().writeToolkitSpec(5);
  node().startAgent({.flags = {"--gpu-manager"}, .variables = {{"TRANCHE_SIM_CARDS", "5"}}});
  ASSERT_THAT(node().log(), HasSubstr("injecting by " + GetParam().way));

  run(onCard(3, "whole", {{"gpu", "1"}}));
  run(onCard(1, "share", {{"gpu", "1"}, {"gpumem", "3000"}, {"gpucores", "30"}}));
  run(onCard(1, "percent", {{"gpumem-percentage", "25"}}));
  run(PodJson("pair", {{"gpu", "2"}, {"gpumem", "1000"}})
          .annotate("nvidia.com/use-gpuuuid", uuidOf(0) + "," + uuidOf(2)));
  run(onCard(2, "vcuda", {{"vcuda-core", "20"}, {"vcuda-memory", "8"}}));
  run(onCard(1, "privileged", {{"gpumem", "700"}})
          .with("/spec/containers/0/securityContext/privileged", true));
  // An old kubelet fails a pod whose init container has a resource that the node does not offer.
  PodJson many = onCard(4, "many", {{"gpumem", "600"}}).app({{"gpumem", "800"}});
  run(cluster().isOld() ? many.init({{"gpu", "1"}})
                        : many.init({{"gpumem", "1200"}})
                              .sidecar({{"gpumem", "1400"}})
                              .init({{"gpumem", "1600"}}));

  expectHeldTo("whole", 16384);
  expectHeldTo("share", 3000);
  expectHeldTo("percent", 4096);
  expectHeldTo("vcuda", 2048);
  expectHeldTo("privileged", 700);
  EXPECT_THAT(node().findingsOf("pair"), isHeldTo(ElementsAre(0, 2), 1000));
  expectCap("many", "init0", cluster().isOld() ? 16384 : 1200);
  if (!cluster().isOld()) {
    expectCap("many", "init1", 1400);
    expectCap("many", "init2", 1600);
  }
  expectCap("many", "app0", 600);
  expectCap("many", "app1", 800);

  // The simulated cards have major number 240.
  EXPECT_EQ(node().shell("share", "stat -c '%n %t:%T' /dev/nvidia? | grep ' f0:'"),
            "/dev/nvidia1 f0:1\n");
  EXPECT_EQ(node().shell("share", "echo $NVIDIA_VISIBLE_DEVICES $BY_TOOLKIT"),
            GetParam().way == "cdi" ? "void 1\n" : "void\n");
  EXPECT_THAT(node().shell("share", "tranche status --json"), HasSubstr(uuidOf(1)));
  EXPECT_THAT(node().puppetIn("pair", "CUDA_VISIBLE_DEVICES=1 puppet")->askAll("cards"),
              ElementsAre(2));
  EXPECT_TRUE(soon([&] { return kube::annotation(pod("share"), kube::kBindPhase) == "success"; }));
}

INSTANTIATE_TEST_SUITE_P(
    Agent, OnPlatform,
    testing::Values(Platform{"Direct", {.parts = {"controllers", "node"}}, "direct"},
                    Platform{"Cdi", {{"controllers", "node", "cdi"}, "1.34", true}, "cdi"},
                    Platform{"Kubernetes120", {{"controllers", "node"}, "1.20"}, "direct"}),
    [](const auto& platform) { return platform.param.name; });

class WithCdiOff : public OnGpuNode {
  Recipe recipe() const override {
    return {.parts = {"controllers", "node"}, .hasContainerd17 = true};
  }
};

TEST_F(WithCdiOff, CdiIsNeitherChosenNorAcceptedAndEnvvarNamesASpecOfTheContainersOwn) {
  node().writeToolkitSpec();
  Child refused(node().agentCommand({.flags = {"--injection=cdi"}}), {});
  EXPECT_EQ(refused.finish(kPatience), 1);
  EXPECT_THAT(refused.errors(), HasSubstr("does not say that it has CDI on"));
  node().startAgent();
  EXPECT_THAT(node().log(), HasSubstr("injecting by direct"));
  node().stopAgent(SIGTERM);

  node().startAgent({.flags = {"--injection=envvar"}});
  run(onCard(1, "pod", {{"gpumem", "1000"}}));
  cluster().kubectl({"wait", "--for=condition=Ready", "pod/pod"});
  const std::string id = node().shell("pod", "echo -n $TRANCHE_ALLOCATION");
  EXPECT_EQ(node().shell("pod", "echo -n $NVIDIA_VISIBLE_DEVICES"), "tranche.dev/gpu=" + id);
  EXPECT_THAT(readFile(cluster().onNode("/run/cdi/tranche-" + id + ".json")),
              AllOf(HasSubstr("\"" + id + "\""), HasSubstr("/dev/nvidia1"),
                    Not(HasSubstr("/dev/nvidia0"))));
}

TEST_F(OnGpuNode, APodCannotLiftItsLimits) {
  node().startAgent();
  run(PodJson("locked", {{"gpumem", "1000"}})
          .with("/spec/containers/0/securityContext",
                {{"runAsUser", 1234}, {"readOnlyRootFilesystem", true}}));
  const PodJson pleading = PodJson("pleading", {{"gpumem", "2000"}})
                               .with("/spec/containers/0/env",
                                     {{{"name", "CUDA_DISABLE_CONTROL"}, {"value", "true"}},
                                      {{"name", "CUDA_DEVICE_MEMORY_LIMIT_0"}, {"value", "9g"}}});
  run(pleading);
  expectHeldTo("locked", 1000);
  expectHeldTo("pleading", 2000);
  EXPECT_TRUE(getsEvent("pleading", "OverrideIgnored: CUDA_DISABLE_CONTROL"));
  EXPECT_THAT(node().puppetIn("locked", "env -i /bin/puppet")->ask("fill"), fillsCapOf(1000));
  EXPECT_THAT(node().puppetIn("locked", "CUDA_DEVICE_MEMORY_LIMIT=700m puppet")->ask("fill"),
              fillsCapOf(700));
  EXPECT_EQ(
      node().shell(
          "pleading",
          "for f in /run/tranche/tenant/grant /etc/ld.so.preload /usr/local/lib/libtranche.so; do "
          "if (: >$f || rm $f) 2>/dev/null; then echo $f; fi; done"),
      "");

  node().stopAgent(SIGTERM);
  node().startAgent({.flags = {"--allow-pod-overrides"}});
  run(PodJson(pleading).with("/metadata/name", "allowed"));
  EXPECT_GT(node().findingsOf("allowed").taken, 2000 * kMiB);
}

TEST_F(OnGpuNode, FortyPodsOfEachKindAtOnceGetTheirOwnGrants) {
  writeFile(cluster().scratchFile("config.json"),
            R"({"nodeconfig": [{"name": "tranche-node", "devicesplitcount": 80}]})");
  node().startAgent(
      {.flags = {"--gpu-manager", "--node-config-file", cluster().scratchFile("config.json")},
       .variables = {{"TRANCHE_SIM_MODEL", "1t"}}});
  std::vector<Json> pods;
  for (int i = 1; i <= 40; ++i) {
    pods.push_back(probing(
        onCard(i % 2, fmt::format("hami-{}", i), {{"gpumem", std::to_string(600 + 2 * i)}})));
    Json& vcuda = pods.emplace_back(
        probing(PodJson(fmt::format("vcuda-{}", i),
                        {{"vcuda-core", "2"}, {"vcuda-memory", std::to_string(2 + i)}})));
    Json& script = vcuda["spec"]["containers"][0]["command"][2];
    script = "LD_DEBUG=libs puppet cards 2>&1 </dev/null | grep -o 'init: .*libcuda.*'; " +
             kube::textOf(script);
  }
  cluster().addPods(pods);
  for (int i = 1; i <= 40; ++i) {
    expectHeldTo(fmt::format("hami-{}", i), 600 + 2 * i);
    expectHeldTo(fmt::format("vcuda-{}", i), 256 * (2 + i));
    EXPECT_THAT(cluster().send("GET", podPath(fmt::format("vcuda-{}", i)) + "/log").body,
                HasSubstr("init: /usr/local/nvidia/lib64/libcuda.so.1\n"));
  }
  EXPECT_TRUE(metricBecomes(80, "tranche_agent_tenants"));
}

}  // namespace
}  // namespace tranche::test
