#pragma once

#include "bench/measures.h"

namespace tranche::bench {

/// The measures of several tenants on one card. Those that need a grant are skipped unless
/// `isOurs`.
std::vector<Measure> sharingMeasures(Lab& lab, const std::filesystem::path& library, bool isOurs,
                                     Nanos duration);

}  // namespace tranche::bench
