#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "bench/lab.h"

namespace tranche::bench {

struct Figure {
  double value;
  /// What the value was worked out from.
  std::string detail;
  /// For several tenants, the value that the same jobs give with no limiter.
  std::optional<double> bare{};
};

struct Measure {
  std::string name;
  std::string unit;
  /// The target, with either end open.
  std::optional<double> lowest;
  std::optional<double> highest;
  /// Fails if the limiter breaks the load. Empty if it cannot be measured here.
  std::function<std::optional<Figure>()> take;
};

/// Adds rows that all come from one run. `run` gives a figure for each, or none to skip them.
void addRows(std::vector<Measure>& all, std::vector<Measure> rows,
             const std::function<std::vector<Figure>()>& run);

/// `duration` is how long a compute load runs under the limiter.
std::vector<Measure> allMeasures(Lab& lab, const std::filesystem::path& library, Nanos duration);

}  // namespace tranche::bench
