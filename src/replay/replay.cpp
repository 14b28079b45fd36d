#include "replay/replay.h"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "placement/placer.h"
#include "replay/table.h"
#include "replay/trace.h"
#include "util/failure.h"

namespace tranche::replay {
namespace {

using placement::Node;

/// A thousandth of a card is one MiB of it. A trace knows no slots, so they never run out.
constexpr placement::Use kTraceCard{kMilliPerCard, kMilliPerCard, placement::kAllCores};

/// Types match by substring. The brackets keep A10 from matching A100.
std::string bracketed(const std::string& model) {
  return "[" + model + "]";
}

/// NODES, or NODES/CARDS.
placement::Policy parsePolicy(std::string_view text) {
  const std::string_view nodes = nextField(text, '/');
  return {orFail(placement::parseNodePolicy(nodes), "--policy: "),
          orFail(placement::parseCardPolicy(text.empty() ? nodes : text), "--policy: "),
          {}};
}

struct Place {
  size_t node;
  std::vector<int> cards;
};

class TraceCluster {
 public:
  TraceCluster(const std::vector<TraceNode>& nodes, placement::Policy policy)
      : policy_(std::move(policy)), nodes_(nodes.size()) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      const placement::Kind* kind =
          kinds_.intern("NVIDIA " + bracketed(nodes[i].model), placement::kSharedMode, kTraceCard);
      for (int card = 0; card < nodes[i].cards; ++card) {
        nodes_[i].cards.push_back({.kind = kind, .index = card, .uuid = std::to_string(card)});
      }
      nodes_[i].freeHost = nodes[i].host;
      all_.push_back(&nodes_[i]);
    }
  }

  std::optional<Place> place(const TracePod& pod) {
    const placement::Request request = requestOf(pod);
    mix_.learn(request);
    if (packModel_.isStale(mix_)) {
      packModel_ = placement::PackModel(mix_, all_);
    }
    placement::Placer placer(request, packModel_);
    std::optional<std::pair<placement::Cost, size_t>> best;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const placement::Host left = nodes_[i].freeHost - pod.host;
      const auto cost = left.cpu < 0 || left.memory < 0 ? std::nullopt : placer.costOn(nodes_[i]);
      if (cost && (!best || *cost < best->first)) {
        best = {*cost, i};
      }
    }
    if (!best) {
      return std::nullopt;
    }
    Node& node = nodes_[best->second];
    const placement::Footprint footprint = footprintOf(*placer.bookOn(node), request.containers);
    occupy(node, footprint);
    node.freeHost = node.freeHost - pod.host;
    Place place{best->second, {}};
    for (const placement::CardUse& card : footprint) {
      place.cards.push_back(node.cards[*node.find(card.uuid)].index);
    }
    std::ranges::sort(place.cards);
    return place;
  }

 private:
  placement::Request requestOf(const TracePod& pod) const {
    placement::Request request;
    const auto cores = static_cast<int>(pod.milliOfEach * placement::kAllCores / kMilliPerCard);
    request.containers.push_back(
        {.name = "", .ask = {.cards = pod.cards, .memory = pod.milliOfEach, .cores = cores}});
    request.host = pod.host;
    request.policy = policy_;
    std::ranges::transform(pod.models, std::back_inserter(request.types.use), bracketed);
    return request;
  }

  placement::Policy policy_;
  placement::Kinds kinds_;
  std::vector<Node> nodes_;
  std::vector<const Node*> all_;
  placement::Mix mix_;
  placement::PackModel packModel_;
};

std::ofstream openPlacements(const ReplayOptions& options) {
  const std::string& path = *options.placements;
  std::error_code missing;
  if (std::filesystem::equivalent(path, options.nodes, missing) ||
      std::filesystem::equivalent(path, options.pods, missing)) {
    fail("--placements would overwrite the trace ", path);
  }
  std::ofstream file(path, std::ios::binary);
  if (!(file << "name,node,gpus\n")) {
    throw Failure(Error::fromErrno("cannot write ", path));
  }
  return file;
}

}  // namespace

void run(const ReplayOptions& options) {
  const placement::Policy policy = parsePolicy(options.policy);
  const std::vector<TraceNode> nodes = readTraceNodes(options.nodes);
  std::vector<TracePod> pods = readTracePods(options.pods);
  const int64_t capacity = capacityOf(nodes);
  if (options.seed) {
    const std::optional<uint64_t> seed = parseNumber(*options.seed);
    if (!seed) {
      fail("--seed: ", Quoted{*options.seed}, " is not a whole number from 0");
    }
    pods = arrivals(std::move(pods), capacity, *seed);
  }
  std::ofstream placements = options.placements ? openPlacements(options) : std::ofstream();

  TraceCluster cluster(nodes, policy);
  int64_t allocated = 0;
  size_t placed = 0;
  for (const TracePod& pod : pods) {
    const std::optional<Place> place = cluster.place(pod);
    allocated += place ? pod.milli() : 0;
    placed += place ? 1 : 0;
    if (options.placements) {
      placements << asCell(pod.name)
                 << (place ? fmt::format(",{},{}\n", asCell(nodes[place->node].name),
                                         fmt::join(place->cards, "|"))
                           : ",,\n");
    }
  }
  if (options.placements && !placements.flush()) {
    throw Failure(Error::fromErrno("cannot write ", *options.placements));
  }
  fmt::print("{:.2f}% of GPU allocated; {} of {} pods placed\n",
             100.0 * static_cast<double>(allocated) / static_cast<double>(capacity), placed,
             pods.size());
}

}  // namespace tranche::replay
