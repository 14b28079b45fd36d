#include "cluster/fixture.h"

namespace tranche::test {
namespace {

using kube::textAt;
using testing::IsEmpty;

class Scheduling : public OnCluster {};

TEST_F(Scheduling, AnUnchangedManifestIsBookedAsHamiWouldWriteIt) {
  addNode("n1");
  Replica replica(cluster(), {.flags = {"--legacy-metrics"}});
  replica.installWebhooks();
  cluster().addPod(PodJson("train").init({}).app({{"gpumem", "3000"}, {"gpucores", "30"}}).app({}));
  cluster().addPod(PodJson("tencent", {{"vcuda-core", "20"}, {"vcuda-memory", "4"}}));
  cluster().addPod(sharePod("old-name", 1000).with("/spec/schedulerName", "hami-scheduler"));

  EXPECT_EQ(bookingOf("train"), ";GPU-n1-0,NVIDIA,3000,30:;;");
  EXPECT_EQ(bookingOf("tencent"), "GPU-n1-0,NVIDIA,1024,20:;");
  EXPECT_EQ(bookingOf("old-name"), "GPU-n1-0,NVIDIA,1000,0:;");
  EXPECT_EQ(kube::annotation(pod("train"), kube::kBookedNode), "n1");
  EXPECT_TRUE(
      soon([&] { return textAt(pod("train"), "metadata", "labels", kube::kBookedNode) == "n1"; }));
  EXPECT_TRUE(getsEvent(
      "train", "FilteringSucceed: find fit node(n1), 0 nodes not fit, 1 nodes fit(n1:10.00)"));
  EXPECT_TRUE(
      getsEvent("train", "BindingSucceed: Successfully binding node [n1] to default/train"));
  EXPECT_EQ(replica.metric("hami_gpu_memory_allocated_bytes"), 5024 * kMiB);
  EXPECT_EQ(replica.metric("GPUDeviceSharedNum"), 3);
  EXPECT_EQ(replica.metric("tranche_scheduler_request_duration_seconds_count{verb=\"bind\"}"), 3);

  // A booking can be neither changed nor removed, not even through the status.
  for (const std::string& path : {kPods + "/train", kPods + "/train/status"}) {
    for (const Json& value : {Json("GPU-n1-0,NVIDIA,1,0:;"), Json()}) {
      const Json patch{{"metadata", {{"annotations", {{kube::kBooking, value}}}}}};
      EXPECT_THAT(cluster().send("PATCH", path, patch).problem(), HasSubstr("cannot be changed"));
    }
  }
  cluster().call("PATCH", kPods + "/train", {{"metadata", {{"annotations", {{"note", "x"}}}}}});
}

TEST_F(Scheduling, PrivilegedPinnedAndCopiedPodsGoThroughTheScheduler) {
  addNode("n1");
  addNode("n2");
  Replica replica(cluster());
  replica.installWebhooks();
  cluster().addPod(PodJson("privileged", {{"gpumem", "2000"}})
                       .with("/spec/containers/0/securityContext/privileged", true));
  cluster().addPod(PodJson("copied", {{"gpumem", "4000"}}).bookedOn("n2", "GPU-n2-0,NVIDIA,1,0:;"));
  EXPECT_THAT(bookingOf("privileged"), HasSubstr(",2000,0:"));
  EXPECT_EQ(bookingOf("copied"), "GPU-n2-0,NVIDIA,4000,0:;");

  EXPECT_THAT(cluster().tryPod(PodJson("slip", {{"gpumem", "4Gi"}})).problem(),
              HasSubstr("write nvidia.com/gpumem: 4096"));

  replica.killExtender();
  EXPECT_THAT(cluster().tryPod(PodJson("gpu", {{"gpu", "1"}})).problem(),
              HasSubstr("failed calling webhook"));
  cluster().addPod(PodJson("plain", {{"cpu", "1"}}));
  cluster().addPod(sharePod("exempt", 1000).with("/metadata/labels/hami.io~1webhook", "ignore"));
  cluster().call("PATCH", kPods + "/copied/status", {{"status", {{"phase", "Running"}}}});
}

TEST_F(Scheduling, APendingPodIsToldWhatEachCardLacksAndRunsOnceThereIsRoom) {
  addNode("n1", {{}, {}});
  cluster().call("PATCH", kNodes + "/n1",
                 {{"metadata", {{"annotations", {{kube::kCordon, "GPU-n1-1"}}}}}});
  cluster().addPod(sharePod("first", 1).bookedOn("n1", "GPU-n1-0,NVIDIA,12000,0:;"));
  const Replica replica(cluster());
  cluster().addPod(sharePod("second", 9000));
  EXPECT_TRUE(getsEvent("second",
                        "no available node, 1 nodes do not meet. n1: container app0 needs 1 card; "
                        "card 0 has 4000 of the 9000 MiB free; card 1 is cordoned\n"));
  EXPECT_TRUE(getsEvent("second", "FilteringFailed: 1 nodes CardInsufficientMemory(n1)\n"));
  EXPECT_TRUE(getsEvent("second", "1 1/2 CardCordoned, 1/2 CardInsufficientMemory"));

  cluster().call("PATCH", kNodes + "/n1",
                 {{"metadata", {{"annotations", {{kube::kCordon, nullptr}}}}}});
  EXPECT_EQ(bookingOf("second"), "GPU-n1-1,NVIDIA,9000,0:;");

  cluster().addPod(sharePod("third", 9000));
  ASSERT_TRUE(getsEvent("third", "FilteringFailed"));
  cluster().call("PATCH", kPods + "/first/status", {{"status", {{"phase", "Succeeded"}}}});
  EXPECT_EQ(bookingOf("third"), "GPU-n1-0,NVIDIA,9000,0:;");
}

TEST_F(Scheduling, APreferredNodeAffinityStillWins) {
  addNode("half-full");
  addNode("empty");
  cluster().addPod(sharePod("first", 1).bookedOn("half-full", "GPU-half-full-0,NVIDIA,8000,0:;"));
  const Replica replica(cluster());
  cluster().addPod(sharePod("packed", 4000));
  EXPECT_EQ(cluster().awaitNodeOf("packed"), "half-full");

  const Json term{{"key", "kubernetes.io/hostname"}, {"operator", "In"}, {"values", {"empty"}}};
  cluster().addPod(
      sharePod("particular", 4000)
          .annotate(kube::kNodePolicy, "binpack")
          .with("/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/0",
                {{"weight", 1}, {"preference", {{"matchExpressions", {term}}}}}));
  EXPECT_EQ(bookingOf("particular"), "GPU-empty-0,NVIDIA,4000,0:;");
  EXPECT_TRUE(getsEvent("particular", "find fit node(half-full)"));
}

TEST_F(Scheduling, QuotasHoldAtAdmissionAndAtTheCard) {
  addNode("n1", {{}, {}});
  Replica replica(cluster());
  replica.installWebhooks();
  cluster().call("POST", "/api/v1/namespaces/default/resourcequotas",
                 quotaJson("gpu", {{"gpumem", "10000"}}));
  cluster().addPod(PodJson("first", {{"gpumem", "6000"}}));
  cluster().awaitNodeOf("first");
  EXPECT_THAT(cluster().tryPod(PodJson("second", {{"gpumem", "6000"}})).problem(),
              HasSubstr("exceeding resource quota"));
  cluster().addPod(PodJson("half", {{"gpumem-percentage", "50"}}));
  EXPECT_TRUE(getsEvent("half", "would exceed the quota, which has 4000 of the 8000 MiB left"));
}

TEST_F(Scheduling, DamagedAnnotationsAreReportedAndSpoilNothingElse) {
  addNode("sound");
  Json broken = nodeJson("broken", {{}});
  broken["metadata"]["annotations"][std::string(kube::kRegister)] = R"([{"id":"GPU-x","devmem":)";
  cluster().call("POST", kNodes, broken);
  cluster().addPod(sharePod("scribbled", 1).bookedOn("sound", "GPU-sound-0,NVIDIA,lots,0:;"));
  const Replica replica(cluster());
  cluster().addPod(sharePod("bad-weights", 1000).annotate(kube::kWeights, "slot=0"));
  cluster().addPod(sharePod("innocent", 1000));
  EXPECT_EQ(cluster().awaitNodeOf("innocent"), "sound");
  EXPECT_TRUE(getsEvent("broken", "DamagedAnnotation: hami.io/node-nvidia-register: not JSON"));
  EXPECT_TRUE(getsEvent("scribbled", "DamagedAnnotation: hami.io/vgpu-devices-allocated:"));
  EXPECT_TRUE(getsEvent("bad-weights", "is not like slot=1,core=1,memory=3"));
}

TEST_F(Scheduling, OnlyKubeSchedulerReachesBind) {
  addNode("n1");
  const Replica replica(cluster(), {.usesTls = true});
  cluster().addPod(sharePod("honest", 1000));
  EXPECT_EQ(cluster().awaitNodeOf("honest"), "n1");

  const auto postBind = [&](const std::string& server) {
    kube::Credentials stranger;
    stranger.server = server;
    stranger.authority.file = cluster().file("tls.crt");
    return kube::connect(stranger, "test")
        ->send({.method = "POST", .path = "/bind", .body = "{}"})
        .status;
  };
  EXPECT_EQ(postBind("https://127.0.0.1:9396"), 0);
  EXPECT_EQ(postBind("http://127.0.0.1:9396"), 0);
  EXPECT_EQ(postBind("https://127.0.0.1:9443"), 404);
  EXPECT_EQ(postBind("http://127.0.0.1:9395"), 404);
}

TEST_F(Scheduling, InAPodItUsesTheServiceAccountAndFollowsItsToken) {
  const std::string account = cluster().scratchFile("account");
  fs::create_directory(account);
  fs::copy(cluster().file("tls.crt"), account + "/ca.crt");
  writeFile(account + "/token", "expired");
  const std::string script =
      R"(mount -t tmpfs tmpfs /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
      ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount && exec "$1" --metrics-address 127.0.0.1:9395)";
  const Child scheduler({"setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "sh", "-c", script,
                         account, kBuild / "bin/tranche-scheduler"},
                        {{"KUBECONFIG", ""},
                         {"KUBERNETES_SERVICE_HOST", "127.0.0.1"},
                         {"KUBERNETES_SERVICE_PORT", "443"}});
  const auto hasLogged = [&](const char* text) {
    return soon([&] { return scheduler.errors().find(text) != std::string::npos; });
  };
  ASSERT_TRUE(hasLogged("Unauthorized (401)")) << scheduler.errors();
  fs::rename(cluster().scratchFile("tranche-scheduler.token"), account + "/token");
  EXPECT_TRUE(hasLogged("info leading")) << scheduler.errors();
}

class WholeCluster : public OnCluster {
  Recipe recipe() const override { return {.parts = {}}; }
};

TEST_F(WholeCluster, RunsAPodThatWeBindOnARealKubelet) {
  const Replica replica(cluster());
  cluster().addPod(PodJson("hello", {{"cpu", "10m"}})
                       .with("/spec/schedulerName", "tranche")
                       .with("/spec/restartPolicy", "Never")
                       .with("/spec/containers/0/command", {"echo", "hello"}));
  ASSERT_TRUE(soon([&] { return textAt(pod("hello"), "status", "phase") == "Succeeded"; }))
      << cluster().eventsOf("hello");
  EXPECT_EQ(cluster().kubectl({"logs", "hello"}), "hello\n");
  EXPECT_THAT(kube::annotation(pod("hello"), kube::kBooking), IsEmpty());
}

}  // namespace
}  // namespace tranche::test
