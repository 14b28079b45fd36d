// The whole scheduler in this process, fed by a made-up API server and asked over loopback.
#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include <fstream>
#include <random>

#include "scheduler/service.h"
#include "support/fake_api.h"
#include "support/manifests.h"

namespace tranche::test {
namespace {

constexpr int kCardsPerNode = 8;
constexpr int kPodsPerNode = 20;
constexpr int kPage = 500;

std::string nodeName(int64_t index) {
  return fmt::format("gpu-node-{:05}.zone-a.internal", index);
}

/// Hardly two are alike, so no node's state or pod's shape can be looked up.
PodJson variedPod(int64_t index, int64_t& memory, int& cores) {
  std::minstd_rand random(index + 1);
  random.discard(3);
  memory = 200 + random() % 4000;
  cores = static_cast<int>(random() % 25);
  const std::string name = fmt::format("inference-server-7d4b9c8f6d-{}", index);
  return PodJson(name, {{"gpu", "1"},
                        {"gpumem", std::to_string(memory)},
                        {"gpucores", std::to_string(cores)},
                        {"cpu", fmt::format("{}m", 500 + random() % 6000)},
                        {"memory", fmt::format("{}Mi", 1000 + random() % 20000)}})
      .with("/metadata/labels", {{"app.kubernetes.io/name", "inference-server"},
                                 {"pod-template-hash", "7d4b9c8f6d"},
                                 {"team", "search"}});
}

Json boundPod(int64_t index) {
  int64_t memory = 0;
  int cores = 0;
  const std::string node = nodeName(index / kPodsPerNode);
  PodJson pod = variedPod(index, memory, cores);
  return pod.with("/metadata/labels/hami.io~1vgpu-node", node)
      .bookedOn(node, fmt::format("GPU-{}-{},NVIDIA,{},{}:;", node, index % kPodsPerNode % 7,
                                  memory, cores));
}

Json anyNode(int64_t index) {
  const std::array types{"NVIDIA A10", "NVIDIA-Tesla T4", "NVIDIA L4", "NVIDIA A30"};
  return nodeJson(nodeName(index),
                  std::vector<CardSpec>(kCardsPerNode, {.type = types[index % 4]}));
}

kube::Reply serveCluster(const kube::Call& call, int64_t nodes) {
  if (call.onLine) {
    return FakeApi::silence(call);
  }
  const bool ofPods = call.path.starts_with("/api/v1/pods");
  const int64_t total = ofPods                                   ? nodes * kPodsPerNode
                        : call.path.starts_with("/api/v1/nodes") ? nodes
                                                                 : 0;
  const auto first =
      static_cast<int64_t>(parseNumber(call.path.substr(call.path.rfind('=') + 1)).value_or(0));
  Json::array_t items;
  for (int64_t i = first; i < std::min(first + kPage, total); ++i) {
    items.push_back(ofPods ? boundPod(i) : anyNode(i));
  }
  return FakeApi::page(items, "1", first + kPage < total ? std::to_string(first + kPage) : "");
}

double memoryInMiB(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) {
      return std::stod(line.substr(field.size())) / 1024;
    }
  }
  return 0;
}

std::unique_ptr<kube::Transport> clientOf(uint16_t port) {
  kube::Credentials plain;
  plain.server = fmt::format("http://127.0.0.1:{}", port);
  return kube::connect(plain, "bench");
}

void filterAndPrioritize(benchmark::State& state) {
  // So that an earlier size counts towards neither figure for memory.
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";
  const int64_t nodes = state.range(0);
  FakeApi api([nodes](const kube::Call& call) { return serveCluster(call, nodes); });
  scheduler::Settings settings;
  settings.leadership.landingTime = {};
  settings.extender.address = settings.metrics.address = {"127.0.0.1", 0};
  const scheduler::Service service(api, settings);
  const auto extender = clientOf(service.extenderPort());

  Json names;
  for (int64_t i = 0; i < nodes; ++i) {
    names.push_back(nodeName(i));
  }
  const std::string namesText = kube::toText(names);
  int64_t next = nodes * kPodsPerNode;
  const auto schedule = [&] {
    int64_t memory = 0;
    int cores = 0;
    const std::string body = fmt::format(R"({{"Pod":{},"Nodes":null,"NodeNames":{}}})",
                                         kube::toText(variedPod(next++, memory, cores)), namesText);
    extender->send({.method = "POST", .path = "/filter", .body = body});
    return extender->send({.method = "POST", .path = "/prioritize", .body = body})
               .body.find("Host") != std::string::npos;
  };
  while (!schedule()) {
  }
  for ([[maybe_unused]] const auto& iteration : state) {
    if (!schedule()) {
      state.SkipWithError("a pod was not placed");
    }
  }
  state.counters["pods"] = static_cast<double>(nodes * kPodsPerNode);
  state.counters["MiB"] = memoryInMiB("VmRSS:");
  clientOf(service.metricsPort())->send({.path = "/metrics", .onLine = [](std::string_view) {
                                           return true;
                                         }});
  state.counters["peakMiBWithAScrape"] = memoryInMiB("VmHWM:");
  state.SetComplexityN(nodes);
}

BENCHMARK(filterAndPrioritize)
    ->Arg(625)
    ->Arg(1250)
    ->Arg(2500)
    ->Arg(5000)
    ->Iterations(500)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond)
    ->Complexity(benchmark::oN);

}  // namespace
}  // namespace tranche::test

int main(int argc, char** argv) {
  spdlog::set_level(spdlog::level::warn);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
