#pragma once

#include <string>
#include <vector>

#include "placement/node.h"

namespace tranche::replay {

/// A trace measures GPU in thousandths of a card.
constexpr int64_t kMilliPerCard = 1000;

struct TraceNode {
  std::string name;
  placement::Host host;
  int cards;
  std::string model;
};

struct TracePod {
  std::string name;
  placement::Host host;
  int cards;
  int64_t milliOfEach;
  /// Any model will do if it is empty.
  std::vector<std::string> models;

  int64_t milli() const { return cards * milliOfEach; }
};

std::vector<TraceNode> readTraceNodes(const std::string& path);
std::vector<TracePod> readTracePods(const std::string& path);

int64_t capacityOf(const std::vector<TraceNode>& nodes);

/// The pods shuffled, and then drawn again at random, up to the last that keeps their demand
/// within `capacity`. The same seed gives the same order everywhere.
std::vector<TracePod> arrivals(std::vector<TracePod> pods, int64_t capacity, uint64_t seed);

}  // namespace tranche::replay
