#pragma once

#include "cli/bench/measures.h"

namespace tranche::cli {

/// The measures of several tenants on one card. Those that need a grant are skipped unless
/// `isOurs`.
std::vector<Measure> sharingMeasures(Lab& lab, const std::filesystem::path& library, bool isOurs,
                                     Nanos duration);

/// The throughput of a busy load as a percentage of `bareRate`, over the middle of a run of
/// `duration`: from its first quarter until the others may have stopped.
double percentDelivered(const std::vector<double>& ends, double bareRate, Nanos duration);

}  // namespace tranche::cli
