#pragma once

#include <string>
#include <vector>

namespace tranche::cli {

/// The driver's exports that look as if they take memory or submit work, and that this release
/// neither hooks nor has judged harmless. Fails if there is no driver.
std::vector<std::string> unknownDriverCalls(const std::string& driverPath);

}  // namespace tranche::cli
