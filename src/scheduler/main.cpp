#include <spdlog/spdlog.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "scheduler/service.h"
#include "util/failure.h"

namespace tranche::scheduler {
namespace {

struct Flags {
  std::string kubeconfig;
  std::string deviceConfig;
  std::string nodePolicy = "pack";
  std::string cardPolicy = "pack";
  AdmissionSettings admission;
  std::string lease;
  std::string host;
  std::string extenderAddress = "127.0.0.1:9396";
  std::string webhookAddress = ":9443";
  std::string metricsAddress = ":9395";
  http::TlsFiles tls;
  bool withLegacyMetrics = false;
  std::string nodeLockTimeout;
  std::chrono::seconds stopDelay{0};
};

void describe(CLI::App& app, Flags& flags) {
  app.footer("Example:\n  tranche-scheduler --cert-file tls.crt --key-file tls.key");
  const daemon::OptionAdder add(app);
  add("--kubeconfig", flags.kubeconfig, "FILE",
      "Default: $KUBECONFIG, the pod's account, ~/.kube/config");
  add("--device-config-file", flags.deviceConfig, "FILE", "HAMi's device-config.yaml");
  add("--node-scheduler-policy", flags.nodePolicy, "P", "pack, binpack or spread");
  add("--gpu-scheduler-policy", flags.cardPolicy, "P,...",
      "pack, binpack, spread, numa, mutex, topology-aware, or several with commas");
  add("--scheduler-name", flags.admission.schedulerNames, "NAME,...",
      "The names of our kube-scheduler's profiles; the webhook writes the first")
      ->delimiter(',');
  add("--force-overwrite-default-scheduler", flags.admission.takesDefaultScheduler, "BOOL",
      "Take GPU pods from default-scheduler");
  add("--trusted-user", flags.admission.trustedUsers, "NAME,...", "Who may change a pod's booking")
      ->delimiter(',');
  add("--lease", flags.lease, "NAMESPACE/NAME",
      "Our kube-scheduler's Lease; needed with several replicas");
  add("--lease-holder", flags.host, "HOST", "Our kube-scheduler's host name (default: ours)");
  add("--extender-address", flags.extenderAddress, "IP:PORT", "For kube-scheduler");
  add("--webhook-address", flags.webhookAddress, "IP:PORT", "For the API server");
  add("--metrics-address", flags.metricsAddress, "IP:PORT", "For Prometheus and probes");
  CLI::Option* certificate =
      add("--cert-file", flags.tls.certificate, "FILE", "Without it, no webhook is served");
  certificate->needs(add("--key-file", flags.tls.key, "FILE", "Its key")->needs(certificate));
  add("--extender-client-ca-file", flags.tls.clientAuthority, "FILE",
      "Serve the extender over TLS, only to clients whose certificate this CA signed")
      ->needs(certificate);
  app.add_flag("--coexist", flags.admission.coexists,
               "Let our pods onto nodes with the taint tranche.dev/trial");
  add("--stop-delay-seconds", flags.stopDelay, "N",
      "Go on serving after SIGTERM, while the Service lets go of this pod")
      ->check(CLI::Range(0, 600));
  app.add_flag("--legacy-metrics", flags.withLegacyMetrics, "Add HAMi's metric names of up to 2.8");
  add("--node-lock-timeout", flags.nodeLockTimeout, "TIME", "HAMi's; ignored, as there is no lock");
}

Leadership::Options leadershipOf(const Flags& flags) {
  Leadership::Options options{.lease = "", .host = flags.host};
  if (options.host.empty()) {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    options.host = name.data();
  }
  if (!flags.lease.empty()) {
    std::string_view name = flags.lease;
    const std::string_view space = nextField(name, '/');
    if (space.empty() || name.empty()) {
      fail("--lease: ", Quoted{flags.lease}, " is not NAMESPACE/NAME");
    }
    options.lease = fmt::format("/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}",
                                kube::urlEscaped(space), kube::urlEscaped(name));
  }
  return options;
}

Settings settingsOf(const Flags& flags) {
  Settings settings;
  if (!flags.deviceConfig.empty()) {
    settings.device = orFail(kube::readDeviceConfig(flags.deviceConfig));
  }
  settings.device.policy = {
      orFail(placement::parseNodePolicy(flags.nodePolicy), "--node-scheduler-policy: "),
      orFail(placement::parseCardPolicy(flags.cardPolicy), "--gpu-scheduler-policy: "),
      {}};
  settings.admission = flags.admission;
  if (flags.admission.schedulerNames.empty() || flags.admission.schedulerNames.front().empty()) {
    fail("--scheduler-name is empty");
  }
  settings.leadership = leadershipOf(flags);
  settings.withLegacyMetrics = flags.withLegacyMetrics;
  settings.metrics.address =
      orFail(http::Address::parse(flags.metricsAddress), "--metrics-address: ");
  settings.webhook.address =
      orFail(http::Address::parse(flags.webhookAddress), "--webhook-address: ");
  settings.extender.address =
      orFail(http::Address::parse(flags.extenderAddress), "--extender-address: ");
  // kube-scheduler opens a connection for each pod that it is binding.
  settings.extender.mostConnections = 16384;
  if (!flags.tls.certificate.empty()) {
    settings.webhook.tls = {flags.tls.certificate, flags.tls.key};
  }
  if (!flags.tls.clientAuthority.empty()) {
    settings.extender.tls = flags.tls;
  } else if (!settings.extender.address.isLoopback()) {
    fail("--extender-address: anyone who reaches ", flags.extenderAddress,
         " could bind pods; use a loopback address, or give --extender-client-ca-file");
  }
  return settings;
}

void run(const Flags& flags) {
  const Settings settings = settingsOf(flags);
  if (!flags.nodeLockTimeout.empty()) {
    spdlog::warn("--node-lock-timeout has no effect: there is no node lock");
  }
  const auto api = daemon::connect(flags.kubeconfig, "tranche-scheduler");
  const daemon::Ending ending;
  const Service service(*api, settings);
  ending.await();
  std::this_thread::sleep_for(flags.stopDelay);
}

}  // namespace
}  // namespace tranche::scheduler

int main(int argc, char** argv) {
  using namespace tranche;
  scheduler::Flags flags;
  return daemon::start(
      argc, argv, "tranche-scheduler",
      "Places GPU pods: an extender for kube-scheduler, and the admission webhook.",
      [&](CLI::App& app) { describe(app, flags); }, [&] { run(flags); });
}
