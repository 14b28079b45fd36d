#pragma once

#include <string>

#include "host/usage_sampler.h"

namespace tranche::cli {

void printStatus(Hardware hardware, bool asJson);

/// "1.5/4 GiB", or the first part alone if there is no cap.
std::string memoryText(uint64_t used, uint64_t cap);
/// "30%", "30-100%", "rest" and the like.
std::string shareText(const Limits& limits);
std::string unownedText(const host::UnownedProcess& process);

}  // namespace tranche::cli
