#include "cli/load.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "loads/compute_loads.h"
#include "state/units.h"
#include "util/failure.h"

namespace tranche::cli {

void load(const LoadOptions& options) {
  using namespace loads;
  constexpr Nanos kReportGap = 2s;
  const uint64_t bytes =
      options.memory ? orFail(parseSize(*options.memory, BareNumber::Refused), "--hold: ") : 0;
  // A container's first process gets only the signals that it handles.
  for (const int signal : {SIGTERM, SIGINT}) {
    std::signal(signal, [](int) { _exit(0); });
  }
  const Gpu gpu;
  if (bytes > 0) {
    Gpu::allocate(bytes);
  }
  const Rig rig(gpu, gpu.nanosPerIteration());
  const Nanos end =
      options.seconds > 0 ? monotonicNow() + std::chrono::seconds(options.seconds) : Nanos::max();
  do {
    const double share = shareOfCard(rig, kReportGap);
    size_t free = 0;
    size_t total = 0;
    check(driver().cuMemGetInfo_v2(&free, &total));
    fmt::print("{} of {} MiB, {:.0f}% of the card's time\n", (total - free) / kMiB, total / kMiB,
               share);
    std::fflush(stdout);
  } while (monotonicNow() < end);
}

}  // namespace tranche::cli
