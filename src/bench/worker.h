#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tranche::bench {

/// The hidden command by which the benchmark runs a load in a process of its own.
constexpr std::string_view kWorkerCommand = "bench-worker";

/// Runs the load that `arguments` name, and prints one number. Then it holds its memory until its
/// input closes.
int work(const std::vector<std::string>& arguments);

}  // namespace tranche::bench
