#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace tranche {

/// What this process could take of the host's memory before the kernel would kill for it.
struct HostRoom {
  uint64_t onHost = 0;
  uint64_t inCgroups = 0;

  uint64_t bytes() const { return std::min(onHost, inCgroups); }
};

/// `root` is the folder that holds proc and sys. A file that cannot be read sets no limit.
HostRoom roomOnHost(std::string_view root = "");

}  // namespace tranche
