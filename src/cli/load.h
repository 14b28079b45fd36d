#pragma once

#include <optional>
#include <string>

namespace tranche::cli {

struct LoadOptions {
  std::optional<std::string> memory;
  /// With none, until it is stopped.
  unsigned seconds = 0;
};

/// A stand-in for a job: holds memory, keeps the first card busy, and prints what it gets.
void load(const LoadOptions& options);

}  // namespace tranche::cli
