#include <dlfcn.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "agent/agent.h"
#include "daemon/daemon.h"
#include "sim/settings.h"
#include "util/failure.h"

namespace tranche::agent {
namespace {

struct Flags {
  Settings settings;
  std::string kubeconfig;
  std::string deviceConfig;
  std::string nodeConfig;
  std::string injection = "auto";
  std::string driverRoot;
  std::string metricsAddress = ":9394";
  std::string vcudaMetricsAddress = ":5678";
  bool onlyDiscovers = false;
};

void describe(CLI::App& app, Flags& flags) {
  app.footer("Example:\n  tranche-agent --node-name gpu-1 --injection direct");
  Settings& settings = flags.settings;
  const daemon::OptionAdder add(app);
  add("--node-name", settings.node, "NAME", "This node")->envname("NODE_NAME");
  add("--kubeconfig", flags.kubeconfig, "FILE",
      "Default: $KUBECONFIG, the pod's account, ~/.kube/config");
  add("--device-config-file", flags.deviceConfig, "FILE", "HAMi's device-config.yaml");
  add("--node-config-file", flags.nodeConfig, "FILE",
      "HAMi's config.json, with settings for each node");
  add("--injection", flags.injection, "WAY", "How containers get the driver and their cards")
      ->check(CLI::IsMember({"auto", "cdi", "envvar", "direct"}));
  add("--runtime-socket", settings.runtimeSocket, "PATH",
      "To ask the container runtime whether CDI is on");
  add("--driver-root", flags.driverRoot, "DIR", "Where the host has the driver (default: found)");
  add("--host-mount", settings.hostMount, "DIR", "Where the agent sees the host's /");
  add("--state-dir", settings.folders.state, "DIR",
      "On disk: grants, and the files that containers mount");
  add("--shared-dir", settings.folders.shared, "DIR", "In memory: ledgers and boards");
  add("--kubelet-dir", settings.folders.kubelet, "DIR", "The kubelet's root");
  add("--cdi-dir", settings.folders.cdi, "DIR", "For the containers' CDI specs");
  add("--toolkit-cdi-dir", settings.folders.toolkitCdi, "DIR",
      "Where else the NVIDIA toolkit's spec may be");
  app.add_flag("--gpu-manager", settings.offersVcuda,
               "Also offer gpu-manager's resources and metrics");
  app.add_flag("--observe-only", settings.onlyObserves,
               "Enforce nothing; report what would have been refused");
  app.add_flag("--allow-pod-overrides", settings.allowsOverrides,
               "Obey a pod's CUDA_DISABLE_CONTROL and policy disable");
  app.add_flag("--evict-violators", settings.evictsViolators,
               "Evict pods that escape their limits");
  add("--wait-seconds", settings.patience, "N",
      "How long a pod that has a controller may wait for room before it is evicted")
      ->check(CLI::Range(1, 86400));
  add("--recovery-seconds", settings.recoveryTime, "N",
      "How long a card must go without a fault to be healthy again")
      ->check(CLI::Range(1, INT32_MAX));
  add("--metrics-address", flags.metricsAddress, "IP:PORT", "For Prometheus and probes");
  add("--gpu-manager-metrics-address", flags.vcudaMetricsAddress, "IP:PORT",
      "For gpu-manager's /metric");
  app.add_flag("--legacy-metrics", settings.withLegacyMetrics,
               "Add HAMi's metric names of up to 2.8");
  app.add_flag("--simulate", settings.simulates, "Use the simulated driver");
  app.add_flag("--discover", flags.onlyDiscovers, "Print the cards as JSON, and exit");
}

Settings settingsOf(const Flags& flags) {
  Settings settings = flags.settings;
  if (!flags.onlyDiscovers && !kube::isName(settings.node)) {
    fail("--node-name or NODE_NAME must be this node's name");
  }
  if (!flags.deviceConfig.empty()) {
    settings.device = orFail(kube::readDeviceConfig(flags.deviceConfig));
  }
  if (!flags.nodeConfig.empty()) {
    settings.device.node =
        orFail(kube::readNodeConfig(flags.nodeConfig, settings.node, settings.device.node));
  }
  for (const std::string& key : settings.device.node.ignoredKeys) {
    spdlog::warn("{} has no effect: the kubelet's choice of slots says nothing about the card",
                 key);
  }
  for (const InjectionMode mode :
       {InjectionMode::Cdi, InjectionMode::Envvar, InjectionMode::Direct}) {
    settings.injection = flags.injection == nameOf(mode) ? mode : settings.injection;
  }
  settings.driverRoot =
      flags.driverRoot.empty() ? findDriverRoot(settings.hostMount) : fs::path(flags.driverRoot);
  Folders& folders = settings.folders;
  for (fs::path* folder :
       {&folders.state, &folders.shared, &folders.kubelet, &folders.cdi, &settings.driverRoot}) {
    *folder = (fs::absolute(*folder) / "").lexically_normal().parent_path();
  }
  settings.metricsAddress =
      orFail(http::Address::parse(flags.metricsAddress), "--metrics-address: ");
  settings.vcudaMetricsAddress =
      orFail(http::Address::parse(flags.vcudaMetricsAddress), "--gpu-manager-metrics-address: ");
  return settings;
}

/// Loads the host's NVML by its path, so that it is the one found by name afterwards.
void loadHostsNvml(const Settings& settings) {
  const fs::path root = settings.mounted(settings.driverRoot);
  if (const auto library = findLibrary(root, NvmlTable::kLibrary); library && root != "/") {
    dlopen(library->c_str(), RTLD_LAZY);
  } else if (!library && !settings.simulates && settings.hostMount != "/") {
    fail("no NVIDIA driver: ", NvmlTable::kLibrary, " is not under the host's ",
         settings.driverRoot.string(), kDriverRootAdvice);
  }
}

/// The agent and every container share one set of simulated cards.
void shareSimulatedCards(const Folders& folders) {
  const fs::path folder = folders.shared / "simulated";
  makeFolder(folder);
  fs::permissions(folder, fs::perms::all);
  setenv("TRANCHE_SIM_MACHINE", (folder / sim::kSharedMachine).c_str(), 1);
}

/// In an upgrade, the new agent may start before the old has stopped.
File awaitOwnership(const fs::path& state) {
  makeFolder(state);
  File lock = File::openOrCreate((state / "lock").c_str(), 0600);
  if (!lock) {
    throw Failure(Error::fromErrno("cannot open ", (state / "lock").string()));
  }
  if (!lock.tryLock(0)) {
    spdlog::info("waiting for another agent to stop");
    for (const auto deadline = Clock::now() + std::chrono::minutes(1); !lock.tryLock(0);) {
      if (Clock::now() > deadline) {
        fail("another agent is using ", state.string());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
  return lock;
}

void printDiscovery(const Settings& settings) {
  const Discovery found =
      Gpus(settings.simulates ? Hardware::Simulated : Hardware::Real, settings.device.node)
          .discover();
  const kube::Json json{{"cards", kube::Json::parse(kube::formatRegister(found.cards()))},
                        {"links", kube::Json::parse(kube::formatLinks(found.links, found.cards()))},
                        {"leftOut", std::map(found.leftOut.begin(), found.leftOut.end())}};
  fmt::print("{}\n", kube::toText(json));
}

void run(const Flags& flags) {
  const Settings settings = settingsOf(flags);
  loadHostsNvml(settings);
  if (flags.onlyDiscovers) {
    printDiscovery(settings);
    return;
  }
  const auto api = daemon::connect(flags.kubeconfig, "tranche-agent");
  const File ownership = awaitOwnership(settings.folders.state);
  if (settings.simulates) {
    shareSimulatedCards(settings.folders);
  }
  const daemon::Ending ending;
  Agent agent(*api, settings);
  ending.await();
  agent.drain();
}

}  // namespace
}  // namespace tranche::agent

int main(int argc, char** argv) {
  using namespace tranche;
  agent::Flags flags;
  return daemon::start(
      argc, argv, "tranche-agent", "Gives each container on a GPU node its cards and its limits.",
      [&](CLI::App& app) { describe(app, flags); }, [&] { run(flags); });
}
