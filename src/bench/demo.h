#pragma once

namespace tranche::bench {

/// Runs loads under `tranche run`: on a real card if there is one, else on the simulated driver.
int demo(bool simulate);

}  // namespace tranche::bench
