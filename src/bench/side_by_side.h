#pragma once

#include "bench/measures.h"

namespace tranche::bench {

/// The measures of host-bound jobs, beside each other and beside busy ones. Those that need a grant
/// are skipped unless `isOurs`.
std::vector<Measure> sideBySideMeasures(Lab& lab, const std::filesystem::path& library, bool isOurs,
                                        Nanos duration);

}  // namespace tranche::bench
