#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tranche::bench {

struct BenchOptions {
  std::optional<std::string> library;
  std::vector<std::string> only;
  std::string card;
  double seconds = 1.2;
  bool json = false;
  bool simulate = false;
};

/// Returns 0 if every target is met, and 1 if not.
int run(const BenchOptions& options);

}  // namespace tranche::bench
