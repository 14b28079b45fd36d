#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "agent/node/node_state.h"
#include "sim/settings.h"
#include "support/manifests.h"

namespace tranche::test {

using namespace agent;
using testing::HasSubstr;

inline std::string uuidOf(unsigned card) {
  return std::string(sim::idOfCard(card).text().view());
}

/// One container on one card.
inline std::string booking(unsigned card, int memory, int cores = 0) {
  return fmt::format("{},NVIDIA,{},{}:;", uuidOf(card), memory, cores);
}

/// The agent's state on a node with two cards of 16000 MiB.
class TwoCards : public testing::Test {
 protected:
  TwoCards() {
    for (const unsigned card : {0, 1}) {
      state.discovery.gpus.push_back({{uuidOf(card),
                                       static_cast<int>(card),
                                       {10, 16000, 100},
                                       "NVIDIA A10",
                                       0,
                                       "hami-core",
                                       true},
                                      card});
    }
    state.discovery.links.resize(4);
    state.isListed = true;
  }

  const kube::Pod& add(const Json& pod) {
    const LocalPod local = readLocalPod(pod, settings);
    return (state.pods[local.pod.ref.uid] = local).pod;
  }

  /// Adds the pod, and a tenant for its first container.
  const Tenant& grant(const Json& json) {
    const kube::Pod& pod = add(json);
    const std::string id = newTenantId();
    return state.tenants[id] = {id,
                                {},
                                0,
                                {},
                                Owner{pod.ref, "app0", 0, placement::Role::App,
                                      pod.booked.booking.at(0), state.pods[pod.ref.uid].terms[0]}};
  }

  Settings settings;
  NodeState state;
};

}  // namespace tranche::test
