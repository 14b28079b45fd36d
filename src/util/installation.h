// Our own files, found from where the running command is.
#pragma once

#include <filesystem>

namespace tranche {

constexpr const char* kLimiterName = "libtranche.so";
constexpr const char* kSimulatorFolder = "tranche/sim";

inline std::filesystem::path ownPath() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

inline std::filesystem::path libraryFolder() {
  return ownPath().parent_path().parent_path() / "lib";
}

}  // namespace tranche
