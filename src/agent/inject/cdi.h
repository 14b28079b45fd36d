#pragma once

#include <span>

#include "agent/devices/gpus.h"
#include "kube/json.h"
#include "util/files.h"

namespace tranche::agent {

constexpr std::string_view kCdiKind = "tranche.dev/gpu";

/// The NVIDIA toolkit's CDI spec, from the first of `folders` that has one.
Result<kube::Json> readToolkitSpec(std::span<const fs::path> folders);

/// A spec with one device, `name`, that brings the driver and exactly these cards.
Result<kube::Json> specFor(const kube::Json& toolkitSpec, const std::string& name,
                           std::span<const Gpu> gpus);

/// Why containerd, with this configuration, would ignore specs in `folder`; or nothing.
std::string whyCdiIsIgnored(std::string_view runtimeConfig, const fs::path& folder);

}  // namespace tranche::agent
