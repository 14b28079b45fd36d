#include "bench/demo.h"

#include <fmt/format.h>

#include "bench/crowd.h"
#include "state/units.h"
#include "util/failure.h"

namespace tranche::bench {
namespace {

bool hasRealCard() {
  try {
    const Inventory inventory(Hardware::Real);
    return true;
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace

int demo(bool simulate) {
  Lab lab(simulate || !hasRealCard() ? Hardware::Simulated : Hardware::Real, "");
  fmt::print("On {}: {}.\n", lab.isSimulated() ? "the simulated driver, not a GPU" : "a real GPU",
             lab.card().name);

  constexpr uint64_t kWanted = 6 * kGiB;
  constexpr Nanos kDuration = 3s;
  fmt::print("\nA program that tries to take {}, watched from outside:\n", inMiB(kWanted).view());
  const auto [peak, status] =
      lab.takeMemory(lab.underRun({"--memory", "2Gi"}), loads::memoryWays().front(), kWanted);
  fmt::print("  tranche run --memory 2Gi    asked 2048 MiB, got {}, {}\n", inMiB(peak).view(),
             status == CUDA_ERROR_OUT_OF_MEMORY ? "then out of memory" : "and was not refused");

  fmt::print("\nThree programs at once, each of which would keep the card busy:\n");
  std::fflush(stdout);
  std::vector<Member> members;
  for (const unsigned share : {20, 30, 50}) {
    members.push_back({lab.underRun({"--compute", std::to_string(share)}), "1ms", share});
  }
  const std::vector<double> speeds = speedsOf(lab, members, kDuration);
  for (size_t i = 0; i < members.size(); ++i) {
    fmt::print("  tranche run --compute {0}    asked {0}%, got {1:.1f}% of its speed alone\n",
               members[i].share, speeds[i]);
  }
  return 0;
}

}  // namespace tranche::bench
