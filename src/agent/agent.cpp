#include "agent/agent.h"

#include <spdlog/spdlog.h>

#include "agent/device_plugin/kubelet_watch.h"
#include "agent/metrics.h"
#include "agent/node/pod_listener.h"
#include "agent/node_report.h"
#include "agent/setup.h"
#include "base/environment.h"
#include "kube/backoff.h"
#include "kube/keys.h"
#include "metrics/printer.h"
#include "util/failure.h"
#include "util/lists.h"

namespace tranche::agent {
namespace {

using namespace std::chrono_literals;
using kube::Json;
using kube::textAt;

constexpr auto kKubeletInterval = 100ms;
constexpr auto kHouseInterval = 250ms;
/// For routine reports of usage, which are at least five seconds apart for each pod.
constexpr auto kUsageReportInterval = 1s;
/// Two audits make a finding, and it must be out within ten seconds.
constexpr auto kAuditInterval = 3s;
/// While the node is closed, pods may be waiting for it.
constexpr auto kClosedInterval = 1s;
constexpr auto kDiscoveryInterval = 30s;
/// Within the 30 s that a pod is given to stop.
constexpr auto kLongestDrain = 20s;
/// For the scheduler to see the node closed, and for its last Bindings to reach us.
constexpr auto kDrainQuiet = 2s;

/// A chore that fails must not keep the others from running.
bool attempt(const std::function<void()>& chore) {
  try {
    chore();
    return true;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return false;
  }
}

bool comesDue(Clock::time_point& next, Clock::duration interval) {
  const bool due = Clock::now() >= next;
  next = due ? Clock::now() + interval : next;
  return due;
}

/// A class usually has the name of its handler, which must do if the API server does not say.
std::string handlerOf(kube::Transport& api, const std::string& runtimeClass) {
  if (runtimeClass.empty()) {
    return "";
  }
  const kube::Reply reply =
      api.send({.path = "/apis/node.k8s.io/v1/runtimeclasses/" + kube::urlEscaped(runtimeClass),
                .timeout = 2s});
  const Result<Json> json = reply.isOk() ? kube::parseReply(reply.body) : Error();
  return json ? textAt(*json, "handler") : runtimeClass;
}

}  // namespace

Agent::Agent(kube::Transport& api, Settings settings, const NodeInfo& node, Process process)
    : settings_(std::move(settings)),
      api_(api),
      process_(std::move(process)),
      injection_(settings_, node),
      health_(settings_.recoveryTime, variable("DP_DISABLE_HEALTHCHECKS"),
              variable("DP_ENABLE_HEALTHCHECKS")),
      outbox_(api),
      events_(outbox_, "tranche-agent"),
      allocator_(settings_, injection_, api, events_),
      checkpoint_(settings_, allocator_, injection_),
      handler_(settings_, allocator_, injection_),
      enforcer_(settings_, allocator_, outbox_, events_),
      sizeReporter_(outbox_),
      meter_(
          settings_.folders.state / "usage.json",
          [this](const std::string& id, const std::string& uuid) {
            return readLedger(enforcer_.openLedger(id), CardId::parse(uuid).value_or(CardId{}));
          },
          events_),
      publisher_(api, settings_.node),
      handshake_(outbox_, settings_.node) {
  node_.with([&](NodeInfo& known) { known = node; });
  isConfigSure_ = !node.uid.empty();
  setup_.with([](kube::NodeSetup& setup) { setup.obstacle = "the agent is starting"; });
  if (!node.hasOperator()) {
    driver_ = loadDriver(settings_, Purpose::Serving);
  }
  if (settings_.device.node.migStrategy == kube::MigStrategy::Dynamic) {
    divider_.emplace(settings_.device.node.adoptsInstances);
  }
  allocator_.restore();
  const Result<std::vector<Allocation>> allocations = checkpoint_.noteInherited();
  rediscover();
  refreshSetup();
  if (const Runtime runtime = injection_.runtime(); settings_.injection == InjectionMode::Cdi &&
                                                    runtime.hasAnswered &&
                                                    !runtime.whyNoCdi.empty()) {
    fail("--injection cdi cannot work: ", runtime.whyNoCdi);
  }
  // An autoscaler takes a new node for ready once it has slots, so its capacity must come first.
  mayRegister_ = !settings_.device.node.reportsCapacity || (allocations && !allocations->empty());
  const auto serveClaims = [&] {
    dra_.emplace(settings_, api_, outbox_, events_, allocator_, injection_);
  };
  if (settings_.booker() == kube::Booker::Dra) {
    serveClaims();
  } else if (std::ranges::any_of(allocator_.snapshot().owners(),
                                 [](const Owner& owner) { return owner.claim.has_value(); })) {
    // A chart with DRA off no longer mounts the folders for it.
    attempt(serveClaims);
  }
  refreshOffers();
  serveMetrics();
  watchPods();
  watchNode();
  housekeeping_ = std::jthread([this](const std::stop_token& stop) { keepHouse(stop); });
  attending_ = std::jthread([this](const std::stop_token& stop) { attendKubelet(stop); });
}

void Agent::watchPods() {
  watches_.emplace_back(
      api_,
      kube::Watch::Options{
          .paths = {"/api/v1/pods"},
          .query = "&fieldSelector=" + kube::urlEscaped("spec.nodeName=" + settings_.node),
          .pageSize = 50},
      podListener(allocator_, settings_));
}

void Agent::watchNode() {
  const auto put = [this](const Json& node) {
    const NodeInfo info(node);
    const NodeInfo before = node_.with([&](NodeInfo& known) { return std::exchange(known, info); });
    if (info.labels != before.labels && !process_.isConfigCurrent(info)) {
      restartFor("the node's labels now choose other settings");
    }
    hasSeenNode_ = isConfigSure_ = true;
    publisher_.observe(node);
    handshake_.observe(node);
    allocator_.updateFacts([&](NodeFacts& state) {
      state.cordoned = splitList(kube::textOf(kube::annotation(node, kube::kCordon)));
    });
  };
  watches_.emplace_back(
      api_,
      kube::Watch::Options{
          .paths = {"/api/v1/nodes"},
          .query = "&fieldSelector=" + kube::urlEscaped("metadata.name=" + settings_.node)},
      kube::Watch::Listener{[] {}, put, [] {}, [](const Json& /*node*/) {}});
}

void Agent::serveMetrics() {
  const auto page = [this](const char* path, decltype(&renderMetrics) render,
                           const char* type = metrics::kContentType) {
    return http::Route{"GET", path, [this, render, type](const std::string& /*body*/) {
                         const AuditReport report = enforcer_.report();
                         const std::vector<kube::ContainerUsage> totals = meter_.totals();
                         return http::Response{200, allocator_.read([&](const NodeState& state) {
                                                 return render({state, report, totals, settings_});
                                               }),
                                               type};
                       }};
  };
  const auto probe = [](const char* path, const std::function<std::string()>& problem) {
    return http::Route{
        "GET", path, [problem](const std::string& /*body*/) {
          const std::string found = problem();
          return found.empty() ? http::Response{200, "ok\n"} : http::Response{503, found + "\n"};
        }};
  };
  const auto whyNotHealthy = [this] {
    // A folder that was removed on the host comes back only with a new container.
    return !hasSharedFolder_ ? "the shared folder cannot be made again"
           : Clock::now() > enforcer_.lastAuditAt() + 2min ? "no audit has finished for two minutes"
                                                           : "";
  };
  servers_.emplace_back(
      http::Server::Options{settings_.metricsAddress},
      std::vector{page("/metrics", renderMetrics), page("/usage", renderUsage, "application/json"),
                  probe("/healthz", whyNotHealthy),
                  probe("/readyz", [this] { return whyNotReady(); })});
  if (settings_.offersVcuda) {
    servers_.emplace_back(http::Server::Options{settings_.vcudaMetricsAddress},
                          std::vector{page("/metric", renderVcudaMetrics)});
  }
}

std::string Agent::whyNotReady() {
  if (std::string obstacle = setup_.with([](const auto& setup) { return setup.obstacle; });
      !obstacle.empty()) {
    return obstacle;
  }
  return !isHeard_                          ? "the agent is not registered with the kubelet yet"
         : isDraining_                      ? "stopping"
         : !isOpen_ || !publisher_.isTrue() ? "the node's annotations are not up to date"
                                            : "";
}

/// On a thread of its own, so that a slow driver never delays registration.
void Agent::attendKubelet(const std::stop_token& stop) {
  Plugins plugins(settings_, handler_);
  for (KubeletWatch watch(settings_.folders.plugins() / kKubeletSocket); !stop.stop_requested();
       watch.wait(kKubeletInterval)) {
    if (std::optional<Offers> offers =
            offers_.with([](auto& waiting) { return std::exchange(waiting, {}); })) {
      plugins.offer(std::move(*offers));
    }
    isHeard_ = mayRegister_ && plugins.keepRegistered();
  }
}

void Agent::keepHouse(const std::stop_token& stop) {
  Clock::time_point nextAudit;
  Clock::time_point nextSetup = Clock::now() + kClosedInterval;
  // Some changes to MIG cards wait until the pods are known.
  Clock::time_point nextDiscovery = Clock::now() + (divider_ ? kAuditInterval : kDiscoveryInterval);
  std::optional<uint64_t> tendedRevision;
  std::optional<uint64_t> offeredRevision;
  do {
    if (comesDue(nextDiscovery, kDiscoveryInterval)) {
      attempt([&] { rediscover(); });
    }
    if (comesDue(nextSetup, isOpen_ ? kAuditInterval : kClosedInterval)) {
      attempt([&] { refreshSetup(); });
    }
    attempt([&] { mps_.tend(allocator_.read(MpsDemand::of), Clock::now()); });
    attempt([&] { refreshCards(); });
    const bool audits = comesDue(nextAudit, kAuditInterval);
    // Every tenant is gone through when the state has changed, and with each audit for what failed.
    const uint64_t revision = allocator_.revision();
    const bool tends = std::exchange(tendedRevision, revision) != revision || audits;
    // Other pods may be waiting for the room.
    if (tends) {
      attempt([&] { collect(); });
    }
    attempt([&] { countUsage(tends); });
    if (audits) {
      attempt([&] { checkpoint_.sweep(); });
      if (dra_) {
        attempt([&] { dra_->releaseAbandoned(); });
      }
      attempt([&] {
        enforcer_.run([&] { return driver_ ? driver_->gpus->read() : std::vector<Reading>(); });
        enforcer_.withReport([&](const AuditReport& report) {
          meter_.noteAudit(report.usage);
          allocator_.releaseShrunk(
              [&](const Owner& owner) { return hasShrunk(owner, report.usage); });
        });
      });
      hasSharedFolder_ = attempt([&] { allocator_.mendSharedFolder(); });
      if (const uint64_t latest = allocator_.revision();
          latest != offeredRevision && attempt([&] { refreshOffers(); })) {
        offeredRevision = latest;
      }
    }
    // After the audit, so that processes have read a new grant by the time of the next.
    if (tends) {
      attempt([&] {
        allocator_.resize();
        allocator_.read([&](const NodeState& state) { sizeReporter_.report(state); });
      });
    }
  } while (kube::pause(kHouseInterval, stop));
  attempt([&] { meter_.save(); });
}

void Agent::collect() {
  allocator_.collect(enforcer_.activeTenants(), [&](const Tenant& tenant, const NodeState& state) {
    meter_.close(tenant, state, unixSeconds());
    nextUsageReport_ = {};
  });
}

void Agent::countUsage(bool hasChanged) {
  const double now = unixSeconds();
  allocator_.read([&](const NodeState& state) {
    const bool hasNews =
        hasChanged ? meter_.sample(state, now) : meter_.sampleUnchanged(state, now);
    if (settings_.annotatesUsage && (comesDue(nextUsageReport_, kUsageReportInterval) || hasNews)) {
      for (kube::Call& patch : usageReporter_.report(state, meter_.totals(), now)) {
        outbox_.post(kube::Outbox::Rank::Chore, std::move(patch));
      }
    }
  });
  meter_.saveIfDue(now);
}

void Agent::refreshOffers() {
  Offers offers =
      allocator_.read([&](const NodeState& state) { return offersOf(state, settings_); });
  offers_.with([&](auto& waiting) { waiting = std::move(offers); });
}

void Agent::restartFor(std::string_view cause) {
  if (!isDraining_.exchange(true)) {
    spdlog::info("starting anew, since {}", cause);
    process_.restart();
  }
}

/// The Operator takes its pause back before the new driver is there.
Result<Driver> Agent::awaitDriver(const NodeInfo& node) {
  if (node.isPaused()) {
    if (driver_) {
      restartFor("the GPU Operator needs the driver to be free");
    }
    return Error("the GPU Operator has paused this node: ", NodeInfo::kPluginLabel, " is ",
                 node.labelOf(NodeInfo::kPluginLabel));
  }
  if (!driver_) {
    if (const Result<> probed = probeDriver(settings_); !probed) {
      return probed.error().within("waiting for the GPU Operator's driver");
    }
    try {
      driver_ = loadDriver(settings_, Purpose::Serving);
    } catch (const std::exception& error) {
      restartFor(error.what());
      return Error(error.what());
    }
    rediscover();
    refreshOffers();
  }
  return driver_->driver;
}

void Agent::rediscover() {
  runtimeHandler_ = handlerOf(api_, settings_.device.runtimeClassName);
  if (!driver_) {
    return;
  }
  discovered_ = divider_ ? divider_->discover(*driver_->gpus, allocator_.snapshot(),
                                              isConfigSure_ && !isDraining_)
                         : driver_->gpus->discover();
  warnOfMissingCards(discovered_, settings_.node, events_);
  refreshCards();
}

void Agent::refreshSetup() {
  const NodeInfo node = node_.with([](const NodeInfo& known) { return known; });
  const Result<Driver> driver = awaitDriver(node);
  injection_.update(node, runtimeHandler_, driver, discovered_,
                    driver_ ? driver_->gpus.get() : nullptr);
  const kube::NodeSetup now = describeSetup(injection_, allocator_);
  const kube::NodeSetup before = setup_.with([](const auto& setup) { return setup; });
  if (!now.obstacle.empty() && now.obstacle != before.obstacle) {
    spdlog::warn("the node takes no GPU pods: {}", now.obstacle);
    events_.warnOfNode(settings_.node, "NodeClosed", "it takes no GPU pods: " + now.obstacle);
  }
  if (now.obstacle.empty() && (now.injection != before.injection || now.reason != before.reason)) {
    spdlog::info("injecting by {}: {}", now.injection, now.reason);
    allocator_.renewFiles();
    if (now.injection == nameOf(InjectionMode::Direct) &&
        settings_.injection == InjectionMode::Auto && !settings_.simulates) {
      events_.warnOfNode(settings_.node, "DirectInjection",
                         "pods get the driver without NVIDIA's toolkit, since " + now.reason);
    }
  }
  setup_.with([&](kube::NodeSetup& setup) { setup = now; });
}

void Agent::refreshCards() {
  const Clock::time_point now = Clock::now();
  while (const std::optional<Xid> xid = driver_ ? driver_->gpus->nextXid() : std::nullopt) {
    if (health_.note(xid->uuid, xid->number, now)) {
      const std::string message =
          fmt::format("card {} reported Xid {}, and takes no new pods", xid->uuid, xid->number);
      spdlog::warn("{}", message);
      events_.warnOfNode(settings_.node, "CardUnhealthy", message, xid->uuid);
    }
  }
  Discovery current = discovered_;
  for (std::vector<Gpu>* list : {&current.gpus, &current.byProfile}) {
    for (Gpu& gpu : *list) {
      gpu.card.healthy = gpu.card.healthy && health_.isHealthy(gpu.wholeCard(), now) &&
                         (!gpu.runsMps() || mps_.isServed(gpu.card.uuid));
    }
  }
  const bool isSetUp = setup_.with([](const auto& setup) { return setup.obstacle.empty(); });
  if (isSetUp && !current.byProfile.empty() && injection_.plan().delivery == Delivery::Kubelet) {
    events_.warnOfNode(settings_.node, "InstancesLeftOut", kMigNeedsCdi);
    for (Gpu& instance : current.byProfile) {
      instance.card.healthy = false;
    }
  }
  if (allocator_.read([&](const NodeState& state) { return state.discovery != current; })) {
    allocator_.updateFacts([&](NodeFacts& state) { state.discovery = current; });
  }
  publish(current, allocator_.read([](const NodeState& state) { return state.isListed; }));
}

void Agent::publish(const Discovery& discovery, bool isListed) {
  const kube::NodeSetup setup = setup_.with([](const auto& known) { return known; });
  const kube::Booker booker = settings_.booker();
  bool isOpen = isHeard_ && hasSeenNode_ && isListed && !isDraining_ && setup.obstacle.empty();
  if (dra_) {
    const NodeInfo node = node_.with([](const NodeInfo& known) { return known; });
    const bool servesClaims = dra_->publish(node, setup.obstacle.empty());
    isOpen = isOpen && (servesClaims || booker != kube::Booker::Dra);
  }
  // Until the pods are listed, it is not known what their specs add up to.
  std::optional<kube::NodeFields> optional;
  if (isListed) {
    optional = allocator_.read(
        [&](const NodeState& state) { return optionalFieldsOf(state, settings_, isOpen); });
  }
  publisher_.want(driver_ ? &discovery : nullptr,
                  !isOpen                           ? "closed"
                  : booker == kube::Booker::Tranche ? kube::kAgentOpen
                                                    : nameOf(booker),
                  setup, std::move(optional));
  mayRegister_ = mayRegister_ || (isListed && publisher_.isTrue());
  if (isOpen && booker == kube::Booker::Volcano) {
    handshake_.answerIfDue();
  }
  isOpen_ = isOpen;
}

bool Agent::hasUnallocatedPods() {
  const Result<std::vector<Allocation>> allocations = readCheckpoint(settings_.folders.plugins());
  return allocations && allocator_.read([&](const NodeState& state) {
    return std::ranges::any_of(state.pods, [&](const auto& entry) {
      const kube::Pod& pod = entry.second.pod;
      return pod.request.wantsCards() && !pod.hasEnded && !pod.gracePeriod &&
             std::ranges::count(*allocations, pod.ref.uid, &Allocation::podUid) == 0;
    });
  });
}

void Agent::drain() {
  isDraining_ = true;
  const Clock::time_point deadline = Clock::now() + kLongestDrain;
  for (Clock::time_point busyAt = Clock::now();
       isHeard_ && Clock::now() < std::min(deadline, busyAt + kDrainQuiet);
       kube::pause(kKubeletInterval, {})) {
    busyAt = isOpen_ || !publisher_.isTrue() || hasUnallocatedPods() ? Clock::now() : busyAt;
  }
}

}  // namespace tranche::agent
