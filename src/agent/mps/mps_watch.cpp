#include "agent/mps/mps_watch.h"

#include <fmt/ranges.h>

#include "util/lists.h"

namespace tranche::agent {
namespace {

/// A daemon starts within a second or two.
constexpr std::chrono::seconds kStartOfMps{10};
/// How long before the kubelet's SIGKILL a pod loses the card. Until then it may save its work.
constexpr std::chrono::seconds kBeforeKill{2};

std::optional<std::chrono::seconds> gracePeriodOf(const kube::PodRef& pod, const NodeState& state) {
  if (const LocalPod* local = state.livePod(pod.uid)) {
    return local->pod.gracePeriod;
  }
  return state.isListed ? std::optional(std::chrono::seconds::zero()) : std::nullopt;
}

}  // namespace

MpsDemand MpsDemand::of(const NodeState& state) {
  MpsDemand demand;
  for (const Gpu& gpu : state.discovery.gpus) {
    if (gpu.runsMps()) {
      demand.cards.insert(gpu.card.uuid);
    }
  }
  for (const auto& [id, tenant] : state.tenants) {
    if (const std::optional<Owner>& owner = tenant.owner; owner && owner->terms.overlaps) {
      const std::string& card = owner->booking.front().uuid;
      // The card may have been given another mode since.
      demand.cards.insert(card);
      demand.clients[id] = {owner->pod, owner->container, card, gracePeriodOf(owner->pod, state)};
    }
  }
  return demand;
}

void MpsWatch::tend(const MpsDemand& demand, Clock::time_point now) {
  askFor(demand.cards, now);
  for (auto& [uuid, card] : cards_) {
    checkDaemon(uuid, card, now);
    reportFaults(uuid, card, demand);
  }
  endDeletedPods(demand, now);
}

bool MpsWatch::isServed(const std::string& uuid) const {
  const auto card = cards_.find(uuid);
  return card != cards_.end() && card->second.isServed;
}

void MpsWatch::askFor(const std::set<std::string>& wanted, Clock::time_point now) {
  const size_t dropped =
      std::erase_if(cards_, [&](const auto& entry) { return !wanted.contains(entry.first); });
  if (!std::exchange(hasAsked_, true) || dropped > 0) {
    for (const fs::path& path : entriesOf(paths_.mps())) {
      if (!wanted.contains(path.filename())) {
        fs::remove(mps::Folder(path).wantedMark());
      }
    }
  }
  for (const std::string& uuid : wanted) {
    cards_.try_emplace(uuid, Card{.servedAt = now});
    if (const mps::Folder folder = folderOf(uuid); !fs::exists(folder.wantedMark())) {
      folder.make();
      replaceFile(folder.wantedMark(), "");
    }
  }
}

void MpsWatch::checkDaemon(const std::string& uuid, Card& card, Clock::time_point now) const {
  const mps::Folder folder = folderOf(uuid);
  card.isServed = folder.isServed();
  card.servedAt = card.isServed ? now : card.servedAt;
  if (now - card.servedAt >= kStartOfMps) {
    const std::string obstacle = contentsOf(folder.obstacle());
    events_.warnOfNode(node_, "MpsNotRunning",
                       fmt::format("card {} takes no pods: {}", uuid,
                                   obstacle.empty() ? "no tranche-mps pod runs on this node; set "
                                                      "devicePlugin.mpsDaemon in the chart"
                                                    : obstacle),
                       uuid);
  }
}

void MpsWatch::reportFaults(const std::string& uuid, Card& card, const MpsDemand& demand) const {
  std::vector<mps::Fault> faults = folderOf(uuid).faults();
  for (const mps::Fault& fault : faults) {
    if (contains(card.reported, fault)) {
      continue;
    }
    const std::string topic = fmt::format("{} {}", uuid, fault.time);
    std::vector<std::string> pods;
    for (const std::string& id : fault.tenants) {
      if (const auto found = demand.clients.find(id); found != demand.clients.end()) {
        const MpsDemand::Client& client = found->second;
        pods.push_back(client.pod.fullName());
        events_.warn(client.pod, "GpuMpsFault",
                     fmt::format("container {} lost its work on card {}, since {}",
                                 client.container, uuid, fault.cause),
                     topic + id);
      }
    }
    // An agent that has just started finds old faults too.
    constexpr int64_t kNewsForSeconds = 600;
    if (!pods.empty() || fault.time > unixMillis() / 1000 - kNewsForSeconds) {
      events_.warnOfNode(
          node_, "MpsFault",
          fmt::format("on card {}, {}", uuid, mps::Fault{fault.time, fault.cause, pods}.text()),
          topic);
    }
  }
  card.reported = std::move(faults);
}

/// Like the kubelet, this counts the grace period from when it learns of the deletion.
void MpsWatch::endDeletedPods(const MpsDemand& demand, Clock::time_point now) {
  std::erase_if(endsAt_, [&](const auto& entry) { return !demand.clients.contains(entry.first); });
  for (const auto& [id, client] : demand.clients) {
    if (!client.gracePeriod) {
      continue;
    }
    const Clock::time_point due = now + *client.gracePeriod - kBeforeKill;
    std::optional<Clock::time_point>& endsAt = endsAt_.try_emplace(id, due).first->second;
    // A second deletion may shorten the period.
    endsAt = endsAt ? std::min(*endsAt, due) : endsAt;
    if (endsAt && now >= *endsAt) {
      const fs::path request = folderOf(client.card).endings() / id;
      endsAt = File::openOrCreate(request.c_str(), S_IRUSR | S_IWUSR) ? std::nullopt : endsAt;
    }
  }
}

}  // namespace tranche::agent
