// The files that containers mount. Each set is a folder named for its contents, so a new release or
// driver never touches a file in use.
#pragma once

#include <set>

#include "agent/inject/driver_files.h"

namespace tranche::agent {

/// Where the library is in a container. `tranche` finds it there from its own place.
constexpr std::string_view kLibraryInContainer = "/usr/local/lib/libtranche.so";

/// Returns a folder with libtranche.so, tranche and ld.so.preload.
fs::path installRelease(const fs::path& payloads, const fs::path& library, const fs::path& command);

/// Returns a folder with lib64 and bin, as gpu-manager's /usr/local/nvidia has.
fs::path installDriver(const fs::path& payloads, const DriverFiles& driver);

void removePayloadsExcept(const fs::path& payloads, const std::set<std::string>& namesInUse);

}  // namespace tranche::agent
