#pragma once

#include "cluster/replica.h"
#include "kube/keys.h"

namespace tranche::test {

/// Each test has a cluster of its own, or is skipped with the reason.
class OnCluster : public testing::Test {
 protected:
  virtual Recipe recipe() const { return {}; }

  void SetUp() override {
    if (const std::string obstacle = Cluster::obstacle(recipe()); !obstacle.empty()) {
      ASSERT_EQ(std::getenv("TRANCHE_REQUIRE_CLUSTER"), nullptr) << obstacle;
      GTEST_SKIP() << obstacle;
    }
    cluster_.emplace(recipe());
  }

  Cluster& cluster() { return *cluster_; }

  void addNode(const std::string& name, const std::vector<CardSpec>& cards = {{}}) {
    cluster().call("POST", kNodes, nodeJson(name, cards));
  }

  Json pod(const std::string& name) { return cluster().get(podPath(name)); }
  std::string bookingOf(const std::string& name) {
    cluster().awaitNodeOf(name);
    return kube::textOf(kube::annotation(pod(name), kube::kBooking));
  }

  testing::AssertionResult getsEvent(const std::string& name, const std::string& text) {
    std::string events;
    const bool came =
        soon([&] { return (events = cluster().eventsOf(name)).find(text) != std::string::npos; });
    return came ? testing::AssertionSuccess()
                : testing::AssertionFailure() << name << " has only these events:\n"
                                              << events;
  }

 private:
  std::optional<Cluster> cluster_;
};

}  // namespace tranche::test
