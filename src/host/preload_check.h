#pragma once

#include <filesystem>
#include <string>

namespace tranche::host {

/// Where a shell would find `command`.
std::filesystem::path findProgram(const std::string& command);

/// Fails if the loader would not put a preloaded library into the program, or into the
/// interpreter that runs it.
void requireEnterable(const std::filesystem::path& program);

}  // namespace tranche::host
