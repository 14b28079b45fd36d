#pragma once

#include <filesystem>
#include <string>

#include "base/result.h"

namespace tranche::agent {

/// The configuration that containerd is running with, as JSON.
Result<std::string> runtimeConfig(const std::filesystem::path& socket);

}  // namespace tranche::agent
