#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "kube/keys.h"
#include "kube/readers.h"
#include "scheduler/admission.h"
#include "scheduler/planner.h"
#include "scheduler/waking.h"
#include "support/manifests.h"

namespace tranche::test {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// The scheduler with no I/O: manifests go through the webhook, the filter and bind.
class Planned : public testing::Test {
 protected:
  void add(const Json& node) {
    cluster.put(kube::readNode(node));
    if (const std::string& name = kube::textAt(node, "metadata", "name"); !contains(names_, name)) {
      names_.push_back(name);
    }
  }
  void addNode(const std::string& name, const std::vector<CardSpec>& cards = {{}}) {
    add(nodeJson(name, cards));
  }

  void observe(const Json& pod) { cluster.put(kube::readPod(pod, config), now); }

  /// A running pod on one card, such as "n-0".
  PodJson occupy(const std::string& card, int64_t memory, int cores = 0, int priority = 0) {
    PodJson pod = sharePod(fmt::format("p{}", ++occupants_), memory, cores)
                      .with("/spec/priority", priority)
                      .bookedOn(card.substr(0, card.rfind('-')),
                                fmt::format("GPU-{},NVIDIA,{},{}:;", card, memory, cores));
    observe(pod);
    return pod;
  }

  scheduler::Admission admit(Json& pod) {
    return scheduler::admit(pod, "default", settings, config,
                            [&](const kube::Pod& read) { return cluster.allowance(read); });
  }

  /// With no webhook in front.
  scheduler::Filtered filter(const Json& pod) {
    const std::vector<std::string_view> names(names_.begin(), names_.end());
    const auto filtered = planner.filter(kube::readPod(pod, config), names, now);
    EXPECT_TRUE(filtered) << filtered.error().message();
    return filtered ? *filtered : scheduler::Filtered{};
  }

  /// The denial, the first node's reasons, or the booking with "GPU-" and ",NVIDIA" left out. The
  /// pod is then forgotten.
  std::string tryOut(Json pod) {
    const scheduler::Admission admission = admit(pod);
    return admission.denial.empty() ? tryUnadmitted(pod) : admission.denial;
  }
  std::string tryLimits(const Strings& limits) { return tryOut(PodJson("pod", limits).json()); }

  std::string tryUnadmitted(const Json& pod) {
    const std::string& uid = kube::textAt(pod, "metadata", "uid");
    const scheduler::Filtered filtered = filter(pod);
    std::string text =
        filtered.scores.empty()
            ? filtered.pending.byNode.at(0).second
            : kube::formatBooking(planner.settle(uid, filtered.scores[0].node, now)->booking);
    cluster.erasePod(uid);
    for (const std::string_view noise : {"GPU-", ",NVIDIA"}) {
      for (size_t at = 0; (at = text.find(noise)) != std::string::npos;) {
        text.erase(at, noise.size());
      }
    }
    return text;
  }

  placement::Use usedOn(const std::string& node, size_t card = 0) {
    return cluster.findNode(node)->node.cards.at(card).used;
  }

  kube::DeviceConfig config;
  scheduler::AdmissionSettings settings;
  cluster::ClusterState cluster;
  scheduler::Planner planner{cluster};
  cluster::Time now;

 private:
  std::vector<std::string> names_;
  int occupants_ = 0;
};

/// Asks for 1000 MiB of each of `cards`.
inline PodJson smallPod(int cards = 1) {
  return {"pod", {{"gpu", std::to_string(cards)}, {"gpumem", "1000"}}};
}

}  // namespace tranche::test
