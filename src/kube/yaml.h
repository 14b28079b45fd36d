#pragma once

#include <string>

#include "kube/json.h"

namespace tranche::kube {

/// The whole of a file of at most 4 MiB.
Result<std::string> readConfigFile(const std::string& path);

/// Such a file as JSON, with every scalar as a string.
Result<Json> readYaml(const std::string& path);

}  // namespace tranche::kube
