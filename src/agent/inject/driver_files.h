#pragma once

#include <optional>
#include <string>
#include <vector>

#include "util/files.h"

namespace tranche::agent {

constexpr const char* kDriverRootAdvice =
    "; give --driver-root, or devicePlugin.nvidiaDriverRoot in the chart";

/// The user-space driver, for containers whose runtime does not bring it.
struct DriverFiles {
  struct Library {
    fs::path file;
    /// What programs ask the loader for.
    std::vector<std::string> names;
  };

  std::vector<Library> libraries;
  std::vector<fs::path> programs;
};

/// Looks in the usual folders under `root`. Empty if there is no such library.
std::optional<fs::path> findLibrary(const fs::path& root, const std::string& name);

/// The host's name for the first usual place of a driver that has one, or else "/".
fs::path findDriverRoot(const fs::path& hostMount);

/// Those for compute and video, if libcuda is among them.
std::optional<DriverFiles> findDriverFiles(const fs::path& root, const std::string& version);

DriverFiles simulatedDriverFiles(const fs::path& folder);

}  // namespace tranche::agent
