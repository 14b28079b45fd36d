// The long measurements on a real API server and kube-scheduler. Exits with 1 if a target is
// missed.
//   cluster_bench burst
//   cluster_bench trace NODES.csv PODS.csv
#include <fmt/format.h>

#include <random>

#include "cluster/replica.h"
#include "http/server.h"
#include "kube/keys.h"
#include "replay/trace.h"
#include "util/failure.h"
#include "util/lists.h"

namespace tranche::test {
namespace {

using kube::textAt;

constexpr int kBurstNodes = 500;
constexpr int kBurstPods = 5000;

/// Lets every node through, scores none, and binds as it is told.
http::Server idleExtender(Cluster& cluster) {
  const auto route = [](const char* path, const std::function<Json(const Json&)>& act,
                        size_t threads) {
    return http::Route{"POST", path,
                       [act](const std::string& body) {
                         return http::Response{200, kube::toText(act(Json::parse(body)))};
                       },
                       threads};
  };
  const auto bind = [&cluster](const Json& call) {
    const std::string& name = textAt(call, "PodName");
    cluster.call("POST", podPath(name) + "/binding",
                 {{"metadata", {{"name", name}}}, {"target", {{"name", call["Node"]}}}});
    return Json::object();
  };
  return {{.address = {"127.0.0.1", extenderPort(0)}, .mostConnections = kBurstPods},
          {route(
               "/filter",
               [](const Json& call) {
                 return Json{{"NodeNames", call["NodeNames"]}};
               },
               1),
           route(
               "/prioritize", [](const Json&) { return Json::array(); }, 1),
           route("/bind", bind, 16)}};
}

/// The pods fill about 85% of the cards.
void createBurst(Cluster& cluster) {
  std::vector<Json> nodes;
  std::vector<Json> pods;
  nodes.reserve(kBurstNodes);
  pods.reserve(kBurstPods);
  std::mt19937 random(1);
  for (int i = 0; i < kBurstNodes; ++i) {
    nodes.push_back(nodeJson(fmt::format("node-{}", i), std::vector<CardSpec>(4)));
  }
  for (int i = 0; i < kBurstPods; ++i) {
    const int percent = std::array{10, 15, 20, 25, 30, 40, 50, 80}[random() % 8];
    pods.push_back(sharePod(fmt::format("pod-{}", i), 160 * percent, percent));
  }
  cluster.addNodes(nodes);
  cluster.addPods(pods);
}

void awaitPods(Cluster& cluster, const std::string& selector, bool wanted) {
  const std::string path = kPods + "?limit=1&fieldSelector=" + kube::urlEscaped(selector);
  for (int minutes = 0; minutes < 10; ++minutes) {
    if (eventually([&] { return kube::itemsAt(cluster.get(path), "items").empty() != wanted; },
                   250ms)) {
      return;
    }
  }
  fail("the pods were not all bound");
}

/// From the first bind to the last.
double podsPerSecond(Cluster& cluster) {
  awaitPods(cluster, "spec.nodeName!=", true);
  const Nanos start = monotonicNow();
  awaitPods(cluster, "spec.nodeName=", false);
  return kBurstPods / std::chrono::duration<double>(monotonicNow() - start).count();
}

double idleRate() {
  Cluster cluster;
  createBurst(cluster);
  const http::Server extender = idleExtender(cluster);
  const auto kubeScheduler = startKubeScheduler(cluster, 0);
  return podsPerSecond(cluster);
}

bool burst() {
  const double idle = idleRate();
  Cluster cluster;
  createBurst(cluster);
  const Replica replica(cluster);
  const double ours = podsPerSecond(cluster);
  double refused = 0;
  for (const char* reason : {"NotLeading", "NoLongerFits", "InDoubt", "ApiServer"}) {
    refused += replica.metric(
        fmt::format("tranche_scheduler_refusals_total{{reason=\"{}\",verb=\"bind\"", reason));
  }
  const Cluster::Audit audit = cluster.audit();
  fmt::print(
      "{} pods on {} nodes: {:.0f} pods/s, against {:.0f} with an idle extender: {:.0f}% (target "
      "80)\n"
      "{} binds refused (target under {}); {} cards overbooked\n",
      audit.bound, kBurstNodes, ours, idle, 100 * ours / idle, refused, kBurstPods / 100,
      audit.faults.size());
  return ours >= 0.8 * idle && refused * 100 < kBurstPods && audit.faults.empty();
}

/// Sixteen MiB to each thousandth of a card.
constexpr int64_t kMiBPerMilli = 16;

Json nodeOf(const replay::TraceNode& node) {
  Json json = nodeJson(
      node.name,
      std::vector<CardSpec>(node.cards, {.type = "NVIDIA <" + node.model + ">", .slots = 100}));
  for (Json& resources : json["status"]) {
    resources["cpu"] = fmt::format("{}m", node.host.cpu);
    resources["memory"] = std::to_string(node.host.memory);
  }
  return json;
}

Json podOf(const replay::TracePod& pod) {
  Strings limits{{"cpu", fmt::format("{}m", pod.host.cpu)},
                 {"memory", std::to_string(pod.host.memory)}};
  if (pod.cards > 0) {
    limits.insert({{"gpu", std::to_string(pod.cards)},
                   {"gpumem", std::to_string(pod.milliOfEach * kMiBPerMilli)},
                   {"gpucores", std::to_string(pod.milliOfEach / 10)}});
  }
  PodJson json(pod.name, limits);
  if (!pod.models.empty()) {
    json.annotate(kube::kUseType, fmt::format("<{}>", fmt::join(pod.models, ">,<")));
  }
  return json.with("/spec/schedulerName", "tranche");
}

/// Waits until kube-scheduler has bound the pod, or given up on it.
void awaitVerdict(Cluster& cluster, const std::string& name) {
  for (int minutes = 0; minutes < 10; ++minutes) {
    if (soon([&] {
          return !kube::itemsAt(cluster.get(podPath(name)), "status", "conditions").empty();
        })) {
      return;
    }
  }
  fail("no verdict on ", name);
}

bool trace(const std::string& nodeFile, const std::string& podFile) {
  const std::vector<replay::TraceNode> nodes = replay::readTraceNodes(nodeFile);
  const int64_t capacity = capacityOf(nodes);
  const std::vector<replay::TracePod> pods = arrivals(replay::readTracePods(podFile), capacity, 1);
  Child replay({kTranche, "replay", "--nodes", nodeFile, "--pods", podFile, "--seed", "1"}, {});
  const double replayed = std::stod(replay.readLine(5 * kPatience).value());

  Cluster cluster;
  std::vector<Json> nodeObjects;
  std::ranges::transform(nodes, std::back_inserter(nodeObjects), nodeOf);
  cluster.addNodes(nodeObjects);
  const Replica replica(cluster);
  soon([&] { return replica.leads(); });
  // One at a time, since kube-scheduler takes pods in the order in which it hears of them.
  for (const replay::TracePod& pod : pods) {
    cluster.addPod(podOf(pod));
  }
  awaitVerdict(cluster, pods.back().name);
  const Cluster::Audit audit = cluster.audit();
  const double real = 100.0 * audit.bookedMiB / kMiBPerMilli / capacity;
  fmt::print(
      "{:.2f}% of GPU allocated through kube-scheduler, {:.2f}% in replay (target: within 0.5)\n"
      "{} of {} pods placed; {} cards overbooked\n",
      real, replayed, audit.bound, pods.size(), audit.faults.size());
  return std::abs(real - replayed) <= 0.5 && audit.faults.empty();
}

}  // namespace
}  // namespace tranche::test

int main(int argc, char** argv) {
  using namespace tranche::test;
  try {
    const Command arguments(argv + 1, argv + argc);
    if (const std::string obstacle = Cluster::obstacle(); !obstacle.empty()) {
      tranche::fail(obstacle);
    }
    if (arguments == Command{"burst"}) {
      return burst() ? 0 : 1;
    }
    if (arguments.size() == 3 && arguments[0] == "trace") {
      return trace(arguments[1], arguments[2]) ? 0 : 1;
    }
    tranche::fail("usage: cluster_bench burst | trace NODES.csv PODS.csv");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cluster_bench: %s\n", error.what());
    return 2;
  }
}
