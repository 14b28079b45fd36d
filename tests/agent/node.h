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

/// Each has 16000 MiB.
inline Discovery twoCards() {
  Discovery discovery;
  for (const int card : {0, 1}) {
    discovery.gpus.push_back(
        {{uuidOf(card), card, {10, 16000, 100}, "NVIDIA A10", 0, "hami-core", true},
         static_cast<unsigned>(card)});
  }
  discovery.links.resize(4);
  return discovery;
}

/// A state that the test writes itself, for the code that only reads one.
class TwoCards : public testing::Test {
 protected:
  TwoCards() {
    state.discovery = twoCards();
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
