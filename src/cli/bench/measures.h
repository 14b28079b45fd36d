#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cli/bench/lab.h"

namespace tranche::cli {

struct Figure {
  double value;
  /// What the value was worked out from.
  std::string detail;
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

/// `duration` is how long a compute load runs under the limiter.
std::vector<Measure> allMeasures(Lab& lab, const std::filesystem::path& library, Nanos duration);

}  // namespace tranche::cli
