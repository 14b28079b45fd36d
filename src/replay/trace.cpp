#include "replay/trace.h"

#include <random>
#include <set>

#include "replay/table.h"
#include "state/units.h"
#include "util/failure.h"
#include "util/lists.h"

namespace tranche::replay {
namespace {

constexpr int64_t kMostHost = 1'000'000'000;
constexpr size_t kMostArrivals = 2'000'000;

placement::Host hostOf(const Table& table, const Table::Row& row) {
  return {table.number(row, "cpu_milli", kMostHost),
          table.number(row, "memory_mib", kMostHost) * static_cast<int64_t>(kMiB)};
}

int cardsOf(const Table& table, const Table::Row& row, std::string_view column) {
  return static_cast<int>(table.number(row, column, placement::kMaxCardsPerNode));
}

std::string nameOf(const Table& table, const Table::Row& row, std::string_view column) {
  const std::string_view name = table.text(row, column);
  if (name.empty()) {
    table.refuse(row, std::string(column) + " is empty");
  }
  if (equalsIgnoringCase(name, "total") || equalsIgnoringCase(name, "grand total")) {
    table.refuse(row, "this is a row of totals; remove it");
  }
  return std::string(name);
}

}  // namespace

std::vector<TraceNode> readTraceNodes(const std::string& path) {
  const Table table(path, {"sn", "cpu_milli", "memory_mib", "gpu", "model"});
  std::vector<TraceNode> nodes;
  std::set<std::string> names;
  for (const Table::Row& row : table.rows()) {
    nodes.push_back({nameOf(table, row, "sn"), hostOf(table, row), cardsOf(table, row, "gpu"),
                     std::string(table.text(row, "model"))});
    if (!names.insert(nodes.back().name).second) {
      table.refuse(row, Error("a second node ", Quoted{nodes.back().name}).message());
    }
  }
  if (capacityOf(nodes) == 0) {
    fail(path, ": no node has a GPU");
  }
  return nodes;
}

std::vector<TracePod> readTracePods(const std::string& path) {
  const Table table(path, {"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"});
  std::vector<TracePod> pods;
  for (const Table::Row& row : table.rows()) {
    pods.push_back({nameOf(table, row, "name"), hostOf(table, row), cardsOf(table, row, "num_gpu"),
                    table.number(row, "gpu_milli", kMilliPerCard),
                    splitList(table.text(row, "gpu_spec"), '|')});
    if ((pods.back().cards == 0) != (pods.back().milliOfEach == 0)) {
      table.refuse(row, "one of num_gpu and gpu_milli is 0 and the other is not");
    }
  }
  return pods;
}

int64_t capacityOf(const std::vector<TraceNode>& nodes) {
  int64_t capacity = 0;
  for (const TraceNode& node : nodes) {
    capacity += node.cards * kMilliPerCard;
  }
  return capacity;
}

std::vector<TracePod> arrivals(std::vector<TracePod> pods, int64_t capacity, uint64_t seed) {
  // The standard fixes this engine's output, but not that of shuffle or of the distributions.
  std::mt19937_64 random(seed);
  for (size_t left = pods.size(); left > 1; --left) {
    std::swap(pods[left - 1], pods[random() % left]);
  }
  std::vector<TracePod> order;
  for (int64_t demand = 0; demand < capacity;) {
    const bool isDrawnAgain = order.size() >= pods.size();
    if ((isDrawnAgain && demand == 0) || order.size() == kMostArrivals) {
      fail("--seed: the pods ask for too little GPU to fill the nodes in ", kMostArrivals,
           " draws");
    }
    TracePod pod = pods[isDrawnAgain ? random() % pods.size() : order.size()];
    demand += pod.milli();
    if (demand <= capacity) {
      pod.name += isDrawnAgain ? "-again-" + std::to_string(order.size() - pods.size() + 1) : "";
      order.push_back(std::move(pod));
    }
  }
  return order;
}

}  // namespace tranche::replay
