#include "agent/agent.h"

#include <spdlog/spdlog.h>

#include "agent/metrics.h"
#include "base/environment.h"
#include "kube/backoff.h"
#include "kube/keys.h"
#include "metrics/printer.h"
#include "util/lists.h"

namespace tranche::agent {
namespace {

using namespace std::chrono_literals;
using kube::Json;
using kube::textAt;

constexpr auto kKubeletInterval = 100ms;
constexpr auto kHouseInterval = 250ms;
/// Two audits make a finding, and it must be out within ten seconds.
constexpr auto kAuditInterval = 3s;
constexpr auto kDiscoveryInterval = 30s;
/// Within the 30 s that a pod is given to stop.
constexpr auto kLongestDrain = 20s;
/// For the scheduler to see the node closed, and for its last Bindings to reach us.
constexpr auto kDrainQuiet = 2s;

SlotIds numbered(const std::string& stem, int64_t count) {
  SlotIds ids;
  for (int64_t i = 0; i < count; ++i) {
    ids.push_back(fmt::format("{}-{}", stem, i));
  }
  return ids;
}

/// Slots, and gpu-manager's cores and memory. A slot in use stays on offer, whoever made it, or a
/// restarted kubelet would fail its pod.
std::vector<SlotIds> offersOf(const NodeState& state, bool withVcuda) {
  std::set<std::string> slots;
  placement::Use capacity;
  for (const Gpu& gpu : state.discovery.gpus) {
    std::ranges::copy(numbered(gpu.card.uuid, gpu.card.capacity.slots),
                      std::inserter(slots, slots.end()));
    capacity += gpu.card.capacity;
  }
  for (const auto& [uid, held] : state.inherited) {
    slots.insert(held.begin(), held.end());
  }
  for (const auto& [id, tenant] : state.tenants) {
    slots.insert(tenant.slots.begin(), tenant.slots.end());
  }
  capacity = withVcuda ? capacity : placement::Use{};
  return {{slots.begin(), slots.end()},
          numbered("core", capacity.cores),
          numbered("memory", capacity.memory / kube::kVcudaMemoryUnit)};
}

/// A chore that fails must not keep the others from running.
void attempt(const std::function<void()>& chore) {
  try {
    chore();
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
  }
}

}  // namespace

Agent::Agent(kube::Transport& api, Settings settings)
    : settings_(std::move(settings)),
      api_(api),
      gpus_(settings_.simulates ? Hardware::Simulated : Hardware::Real, settings_.device.node),
      injection_(settings_, gpus_),
      health_(settings_.recoveryTime, variable("DP_DISABLE_HEALTHCHECKS"),
              variable("DP_ENABLE_HEALTHCHECKS")),
      outbox_(api),
      events_(outbox_, "tranche-agent"),
      allocator_(settings_, injection_, api, events_),
      checkpoint_(settings_, allocator_, injection_),
      handler_(settings_, allocator_, injection_),
      enforcer_(settings_, allocator_, outbox_, events_),
      sizeReporter_(outbox_),
      publisher_(api, settings_.node) {
  spdlog::info("injecting by {}", nameOf(injection_.mode()));
  refreshCards(true);
  allocator_.restore();
  static_cast<void>(checkpoint_.noteInherited());
  refreshOffers();
  serveMetrics();
  watchPods();
  watchNode();
  housekeeping_ = std::jthread([this](const std::stop_token& stop) { keepHouse(stop); });
  attending_ = std::jthread([this](const std::stop_token& stop) { attendKubelet(stop); });
}

void Agent::watchPods() {
  const auto listed = std::make_shared<std::set<std::string>>();
  const auto put = [this, listed](const Json& json) {
    LocalPod local = readLocalPod(json, settings_);
    allocator_.updateFacts([&](NodeFacts& state) {
      const std::string uid = local.pod.ref.uid;
      state.havePodsChanged |= local.pod.hasEnded;
      state.pods.insert_or_assign(uid, std::move(local));
      listed->insert(uid);
    });
  };
  const auto endList = [this, listed] {
    allocator_.updateFacts([&](NodeFacts& state) {
      std::erase_if(state.pods, [&](const auto& entry) { return !listed->contains(entry.first); });
      state.isListed = state.havePodsChanged = true;
    });
  };
  const auto erase = [this, listed](const Json& json) {
    listed->erase(textAt(json, "metadata", "uid"));
    allocator_.updateFacts([&](NodeFacts& state) {
      state.pods.erase(textAt(json, "metadata", "uid"));
      state.havePodsChanged = true;
    });
  };
  watches_.emplace_back(
      api_,
      kube::Watch::Options{
          .paths = {"/api/v1/pods"},
          .query = "&fieldSelector=" + kube::urlEscaped("spec.nodeName=" + settings_.node),
          .pageSize = 50},
      kube::Watch::Listener{[listed] { listed->clear(); }, put, endList, erase});
}

void Agent::watchNode() {
  const auto put = [this](const Json& node) {
    publisher_.observe(node);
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
                         return http::Response{200, allocator_.read([&](const NodeState& state) {
                                                 return render(state, report, settings_);
                                               }),
                                               type};
                       }};
  };
  const auto probe = [](const char* path, const std::function<const char*()>& problem) {
    return http::Route{
        "GET", path, [problem](const std::string& /*body*/) {
          const char* found = problem();
          return found == nullptr ? http::Response{200, "ok\n"} : http::Response{503, found};
        }};
  };
  servers_.emplace_back(
      http::Server::Options{settings_.metricsAddress},
      std::vector{page("/metrics", renderMetrics), page("/usage", renderUsage, "application/json"),
                  probe("/healthz",
                        [this] {
                          return Clock::now() > enforcer_.lastAuditAt() + 2min
                                     ? "no audit has finished for two minutes\n"
                                     : nullptr;
                        }),
                  probe("/readyz", [this] {
                    return !isHeard_     ? "the agent is not registered with the kubelet yet\n"
                           : isDraining_ ? "stopping\n"
                           : !isOpen_ || !publisher_.isTrue()
                               ? "the node's annotations are not up to date\n"
                               : nullptr;
                  })});
  if (settings_.offersVcuda) {
    servers_.emplace_back(http::Server::Options{settings_.vcudaMetricsAddress},
                          std::vector{page("/metric", renderVcudaMetrics)});
  }
}

/// On a thread of its own, so that a slow driver never delays registration.
void Agent::attendKubelet(const std::stop_token& stop) {
  const fs::path folder = settings_.folders.plugins();
  std::list<DevicePlugin> plugins;
  plugins.emplace_back(folder / "tranche-gpu.sock", settings_.device.countName,
                       DevicePlugin::Duties{std::bind_front(&PluginHandler::allocate, &handler_),
                                            std::bind_front(&PluginHandler::preStart, &handler_)});
  if (settings_.offersVcuda) {
    plugins.emplace_back(
        folder / "tranche-vcuda-core.sock", std::string(kube::kVcudaCore),
        DevicePlugin::Duties{[this](const SlotIds&) { return injection_.vcudaEdits(); },
                             std::bind_front(&PluginHandler::preStartVcuda, &handler_)});
    plugins.emplace_back(folder / "tranche-vcuda-memory.sock", std::string(kube::kVcudaMemory),
                         DevicePlugin::Duties{[](const SlotIds&) { return Edits{}; }, {}});
  }
  do {
    std::vector<SlotIds> offers =
        offers_.with([](auto& waiting) { return std::exchange(waiting, {}); });
    auto offer = offers.begin();
    for (DevicePlugin& plugin : plugins) {
      if (offer != offers.end()) {
        plugin.offer(std::move(*offer++));
      }
      plugin.keepRegistered();
    }
    isHeard_ = std::ranges::all_of(plugins, &DevicePlugin::isHeard);
  } while (kube::pause(kKubeletInterval, stop));
}

void Agent::keepHouse(const std::stop_token& stop) {
  Clock::time_point nextAudit;
  Clock::time_point nextDiscovery = Clock::now() + kDiscoveryInterval;
  const auto isDue = [](Clock::time_point& next, Clock::duration interval) {
    const bool due = Clock::now() >= next;
    next = due ? Clock::now() + interval : next;
    return due;
  };
  do {
    attempt([&] { refreshCards(isDue(nextDiscovery, kDiscoveryInterval)); });
    // This is cheap, and other pods may be waiting for the room.
    attempt([&] { allocator_.collect(enforcer_.activeTenants()); });
    if (isDue(nextAudit, kAuditInterval)) {
      attempt([&] { checkpoint_.sweep(); });
      attempt([&] {
        enforcer_.run([&] { return gpus_.read(); });
        const AuditReport report = enforcer_.report();
        allocator_.releaseShrunk(
            [&](const Owner& owner) { return hasShrunk(owner, report.usage); });
      });
      attempt([&] { allocator_.mendBoards(); });
      attempt([&] { refreshOffers(); });
    }
    // After the audit, so that processes have read a new grant by the time of the next.
    attempt([&] {
      allocator_.resize();
      allocator_.read([&](const NodeState& state) { sizeReporter_.report(state); });
    });
  } while (kube::pause(kHouseInterval, stop));
}

void Agent::refreshOffers() {
  std::vector<SlotIds> offers = allocator_.read(
      [&](const NodeState& state) { return offersOf(state, settings_.offersVcuda); });
  offers_.with([&](auto& waiting) { waiting = std::move(offers); });
}

void Agent::refreshCards(bool rediscovers) {
  const Clock::time_point now = Clock::now();
  if (rediscovers) {
    discovered_ = gpus_.discover();
    for (const auto& [uuid, why] : discovered_.leftOut) {
      events_.warnOfNode(settings_.node, "CardLeftOut",
                         fmt::format("card {} is not offered: {}", uuid, why), uuid);
    }
  }
  while (const std::optional<Xid> xid = gpus_.nextXid()) {
    if (health_.note(xid->uuid, xid->number, now)) {
      const std::string message =
          fmt::format("card {} reported Xid {}, and takes no new pods", xid->uuid, xid->number);
      spdlog::warn("{}", message);
      events_.warnOfNode(settings_.node, "CardUnhealthy", message, xid->uuid);
    }
  }
  Discovery current = discovered_;
  for (Gpu& gpu : current.gpus) {
    gpu.card.healthy = gpu.card.healthy && health_.isHealthy(gpu.card.uuid, now);
  }
  bool isOpen = isHeard_ && !isDraining_;
  const bool haveCardsChanged = allocator_.updateFacts([&](NodeFacts& state) {
    isOpen = isOpen && state.isListed;
    return std::exchange(state.discovery, current).cards() != current.cards();
  });
  if (rediscovers || haveCardsChanged || isOpen != isOpen_) {
    publisher_.want(current, isOpen);
    isOpen_ = isOpen;
  }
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
