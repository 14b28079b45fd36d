#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tranche::cli {

/// As typed.
struct RunOptions {
  std::optional<std::string> memory;
  std::optional<std::string> compute;
  std::optional<std::string> cards;
  std::optional<std::string> name;
  bool simulate = false;
  std::vector<std::string> command;
};

/// Writes the grant and becomes the program, whose signals, terminal and status are then its own.
[[noreturn]] void run(const RunOptions& options);

}  // namespace tranche::cli
