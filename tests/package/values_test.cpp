// The chart's values and alerts, with no cluster.
#include "cluster/cluster.h"

namespace tranche::test {
namespace {

using testing::Not;

const std::string kHelm = TRANCHE_DEPS_DIR "/helm/bin/helm";

class Values : public Host {
 protected:
  void SetUp() override {
    if (!fs::exists(kHelm) || !fs::exists(kPrometheus)) {
      ASSERT_EQ(std::getenv("TRANCHE_REQUIRE_CLUSTER"), nullptr) << "helm or promtool is missing";
      GTEST_SKIP() << "./dev test fetches helm and promtool where it can";
    }
  }

  /// The manifests, or else the complaint.
  std::string render(const std::string& values, const std::string& version = "1.34") const {
    writeFile(scratch() / "values.yaml", values);
    const Outcome outcome = execute({kHelm, "template", kChart, "--values",
                                     scratch() / "values.yaml", "--kube-version", version});
    return outcome.status == 0 ? outcome.output : "refused: " + outcome.errors;
  }

  void expectRefusal(const std::string& values, const std::string& cause,
                     const std::string& version = "1.34") const {
    EXPECT_THAT(render(values, version), AllOf(testing::StartsWith("refused: "), HasSubstr(cause)));
  }
};

TEST_F(Values, ThoseOfHamiWorkUnderTheirOwnNames) {
  EXPECT_THAT(render(R"(
schedulerName: hami-scheduler
resourceMem: example.com/mem
legacyMetrics: true
prometheus: {enabled: true}
grafana: {enabled: true}
scheduler:
  defaultSchedulerPolicy: {nodeSchedulerPolicy: binpack, gpuSchedulerPolicy: spread}
  certManager: {enabled: true}
  patch: {enabled: false}
  leaderElect: true
  service: {monitorPort: 31000}
devicePlugin:
  deviceSplitCount: 20
  deviceMemoryScaling: 1.5
  migStrategy: none
  nvidiaNodeSelector: {pool: gpus}
  pluginPath: /data/kubelet/device-plugins
devices: {nvidia: {gpuCorePolicy: force}}
)"),
              AllOf(HasSubstr("--scheduler-name=hami-scheduler,tranche"),
                    HasSubstr("--node-scheduler-policy=binpack"), HasSubstr("nodePort: 31000"),
                    HasSubstr(R"(\"deviceMemoryScaling\":\"1.5\",\"deviceSplitCount\":\"20\")"),
                    HasSubstr(R"(ignoredResources: ["example.com/mem")"),
                    HasSubstr("--kubelet-dir=/data/kubelet"), HasSubstr(R"({key: "pool")"),
                    HasSubstr("kind: Certificate"), HasSubstr("kind: ServiceMonitor"),
                    HasSubstr("grafana_dashboard"), Not(HasSubstr("kind: Secret"))));
}

TEST_F(Values, TyposAndWhatCannotBeHonouredAreRefusedWithTheReason) {
  expectRefusal("simulat: true", "simulat");
  expectRefusal("devicePlugin: {deviceSplitcount: 5}", "deviceSplitcount");
  expectRefusal("scheduler: {defaultSchedulerPolicy: {nodeSchedulerPolicy: binpak}}",
                "nodeSchedulerPolicy");
  expectRefusal("devicePlugin: {migStrategy: mixed}", "does not share MIG cards");
  expectRefusal("devices: {ascend: {enabled: true}}", "NVIDIA cards only");
  expectRefusal("device-config: {content: 'other: {}'}", "no section nvidia");
  expectRefusal("scheduler: {admissionWebhook: {failurePolicy: Fail}}", "would block every pod",
                "1.27");
  expectRefusal(
      R"(scheduler: {admissionWebhook: {failurePolicy: Fail, manageNamespaceSelector: false,
                                 namespaceSelector: {matchLabels: {a: b}}}})",
      "would block every pod", "1.27");
  expectRefusal("{coexist: true, scheduler: {admissionWebhook: {customURL: {enabled: true}}}}",
                "that port is HAMi's");
}

TEST_F(Values, TheNodeSelectorAddsToHamisDefaultUnlessThatIsDropped) {
  EXPECT_THAT(render("devicePlugin: {nvidiaNodeSelector: {pool: a}}"), HasSubstr(R"({key: "gpu")"));
  EXPECT_THAT(render("devicePlugin: {nvidiaNodeSelector: {pool: a, gpu: null}}"),
              AllOf(HasSubstr(R"({key: "pool")"), Not(HasSubstr(R"({key: "gpu")"))));
}

TEST_F(Values, ATrialTakesNoneOfHamisNames) {
  EXPECT_THAT(render("{coexist: true, devicePlugin: {migStrategy: mixed}}"),
              AllOf(HasSubstr("--scheduler-name=tranche\n"), Not(HasSubstr("hami-scheduler")),
                    Not(HasSubstr("hami-device-plugin")), Not(HasSubstr("nodePort")),
                    Not(HasSubstr(R"({key: "gpu")"))));
}

TEST_F(Values, EachKubernetesGetsItsFormOfSchedulerConfiguration) {
  for (const auto& [version, form] : Strings{{"1.18.0", "v1alpha2"},
                                             {"1.19.0", "v1beta1"},
                                             {"1.22.0", "v1beta2"},
                                             {"1.24.0", "v1beta3"},
                                             {"1.25.0", "v1"},
                                             {"1.34.1-eks-1", "v1"}}) {
    EXPECT_THAT(render("", version),
                AllOf(HasSubstr("kubescheduler.config.k8s.io/" + form + "\n"),
                      HasSubstr("/kube-scheduler:v" + version.substr(0, 6) + "\"")));
  }
}

TEST_F(Values, TheAlertsFireWhenTheyShould) {
  const Outcome outcome = execute(
      {kPrometheus / "promtool", "test", "rules", kSource / "tests/package/alerts_test.yaml"});
  EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
}

}  // namespace
}  // namespace tranche::test
