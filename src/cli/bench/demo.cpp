#include "cli/bench/demo.h"

#include <fmt/format.h>

#include "cli/bench/lab.h"
#include "cli/failure.h"
#include "cli/installation.h"
#include "state/units.h"

namespace tranche::cli {
namespace {

bool hasRealCard() {
  try {
    const Inventory inventory(Hardware::Real);
    return true;
  } catch (const Failure&) {
    return false;
  }
}

Setting underRun(const std::string& flag, const std::string& value) {
  fmt::print("  tranche run {:<14}", flag + " " + value);
  std::fflush(stdout);
  return {{}, {ownPath(), "run", flag, value, "--"}};
}

}  // namespace

int demo(bool simulate) {
  Lab lab(simulate || !hasRealCard() ? Hardware::Simulated : Hardware::Real, "");
  fmt::print("On {}: {}.\n", lab.isSimulated() ? "the simulated driver, not a GPU" : "a real GPU",
             lab.card().name);

  constexpr uint64_t kWanted = 6 * kGiB;
  fmt::print("\nA program that tries to take {}, watched from outside:\n", inMiB(kWanted).view());
  for (const uint64_t cap : {1024, 2048}) {
    const Setting setting = underRun("--memory", fmt::format("{}Mi", cap));
    const auto [peak, status] = lab.takeMemory(setting, loads::memoryWays().front(), kWanted);
    fmt::print("  asked {} MiB, got {}, {}\n", cap, inMiB(peak).view(),
               status == CUDA_ERROR_OUT_OF_MEMORY ? "then out of memory" : "and was not refused");
  }

  fmt::print("\nA program that would keep the card busy, against its speed with no limit:\n");
  const double bare = lab.runLoad({}, "busy", "1ms", 1s);
  for (const int limit : {10, 30, 60}) {
    const double rate =
        lab.runLoad(underRun("--compute", std::to_string(limit)), "busy", "1ms", 2s);
    fmt::print("  asked {}%, got {:.1f}%\n", limit, 100 * rate / bare);
  }
  return 0;
}

}  // namespace tranche::cli
