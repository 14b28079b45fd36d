#include "placement/topology.h"

#include <span>

namespace tranche::placement {
namespace {

/// Every subset is tried, and 16 cards have at most 12,870 of one size.
constexpr size_t kMostCandidates = 16;

int64_t linksTo(const Node& node, size_t card, std::span<const size_t> others) {
  int64_t sum = 0;
  for (const size_t other : others) {
    sum += other == card ? 0 : node.link(card, other);
  }
  return sum;
}

struct GroupSearch {
  const Node& node;
  size_t count;
  std::vector<size_t> group{};
  std::vector<size_t> best{};
  int64_t bestSum = 0;

  void extend(std::span<const size_t> rest, int64_t sum) {
    if (group.size() == count) {
      if (best.empty() || sum > bestSum) {
        best = group;
        bestSum = sum;
      }
      return;
    }
    for (; group.size() + rest.size() >= count; rest = rest.subspan(1)) {
      const int64_t added = linksTo(node, rest.front(), group);
      group.push_back(rest.front());
      extend(rest.subspan(1), sum + added);
      group.pop_back();
    }
  }
};

}  // namespace

std::vector<size_t> bestLinked(const Node& node, std::vector<size_t> candidates, size_t count) {
  if (count == 1) {
    return {std::ranges::min(candidates, {},
                             [&](size_t card) { return linksTo(node, card, candidates); })};
  }
  candidates.resize(std::min(candidates.size(), std::max(count, kMostCandidates)));
  GroupSearch search{node, count};
  search.extend(candidates, 0);
  return search.best;
}

}  // namespace tranche::placement
