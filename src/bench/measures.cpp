#include "bench/measures.h"

#include <fmt/format.h>

#include <algorithm>

#include "loads/compute_loads.h"
#include "state/units.h"
#include "util/failure.h"

namespace tranche::bench {
namespace {

constexpr uint64_t kCap = 4 * kGiB;
constexpr unsigned kLimit = 30;
constexpr unsigned kNoLimit = 0;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double secondsTaken(const std::function<void()>& act) {
  const Nanos start = monotonicNow();
  act();
  return std::chrono::duration<double>(monotonicNow() - start).count();
}

struct Pair {
  double bare;
  double limited;
};

/// The limiter under test, in a lab.
class Subject {
 public:
  Subject(Lab& lab, std::filesystem::path library, Nanos duration)
      : lab_(lab), library_(std::move(library)), duration_(duration) {}

  Figure percentOfBare(const std::string& family, std::string_view load, unsigned limit) {
    const double bare = lab_.bareRate(family, load);
    const double rate = lab_.runLoad(limited(limit), family, load, duration_);
    return {100 * rate / bare, fmt::format("{:.2f} of {:.2f} rounds/s", rate, bare)};
  }

  Figure longestPause(std::string_view load) {
    return {1e3 * lab_.runLoad(limited(kLimit), "fine", load, duration_), ""};
  }

  std::optional<Figure> peakMemory(const loads::MemoryWay& way) {
    const uint64_t free = lab_.card().totalBytes - lab_.inventory().usedBytes(lab_.card());
    if (free < 2 * kCap) {
      fail("the card needs ", inMiB(2 * kCap), " free");
    }
    const auto [peak, status] = lab_.takeMemory(limited(kNoLimit), way, std::min(3 * kCap, free));
    if (status == CUDA_ERROR_NOT_FOUND || status == CUDA_ERROR_NOT_SUPPORTED) {
      return std::nullopt;
    }
    // Staying under the cap shows something only if the cap is what stopped the load.
    if (status != CUDA_ERROR_OUT_OF_MEMORY && peak <= kCap) {
      fail("the load ended below the cap with CUDA status ", unsigned{status});
    }
    return Figure{static_cast<double>(peak) / kMiB,
                  status == CUDA_SUCCESS ? "never refused" : "refused"};
  }

  Figure launchRate(unsigned limit) {
    const auto [bare, limited] = costOf("launch", limit);
    return {100 * bare / limited, fmt::format("{:.0f} ns a launch, bare {:.0f}", limited, bare)};
  }

  Figure pooledAllocation() {
    const auto [bare, limited] = costOf("pool", kNoLimit);
    return {(limited - bare) / 1e3, fmt::format("{:.0f} ns, bare {:.0f}", limited, bare)};
  }

  Figure startTime(int processes) {
    auto startAll = [&](const Setting& setting) {
      std::vector<std::unique_ptr<Child>> workers(processes);
      const double seconds = secondsTaken([&] {
        std::ranges::generate(workers, [&] { return lab_.start(setting, {"start"}); });
        std::ranges::for_each(workers, [](auto& worker) { Lab::resultOf(*worker, 120s); });
      });
      std::ranges::for_each(workers, [](auto& worker) { worker->finish(120s); });
      return seconds;
    };
    const auto [bare, limited] =
        alternate(processes == 1 ? 5 : 3, startAll, kLimit, lab_.card().totalBytes);
    return {limited / bare, fmt::format("{:.3f} s, bare {:.3f}", limited, bare)};
  }

  Figure idleStart() {
    auto runTrue = [](const Setting& setting) {
      return secondsTaken([&] { Child({"true"}, setting.variables).finish(10s); });
    };
    const auto [bare, limited] = alternate(301, runTrue, kLimit);
    return {1e3 * (limited - bare),
            fmt::format("{:.2f} ms, bare {:.2f}", 1e3 * limited, 1e3 * bare)};
  }

 private:
  Setting limited(unsigned limit, uint64_t cap = kCap) {
    return lab_.underLibrary(library_, cap, limit);
  }

  /// Medians of runs taken in turn, so that a drift in the host's speed touches both.
  Pair alternate(int runs, const std::function<double(const Setting&)>& run, unsigned limit,
                 uint64_t cap = kCap) {
    std::vector<double> bare;
    std::vector<double> under;
    for (int i = 0; i < runs; ++i) {
      bare.push_back(run({}));
      under.push_back(run(limited(limit, cap)));
    }
    return {median(bare), median(under)};
  }

  Pair costOf(const std::string& call, unsigned limit) {
    const std::unique_ptr<Child> worker = lab_.start(limited(limit), {call});
    const Pair cost{Lab::resultOf(*worker, 60s), Lab::resultOf(*worker, 60s)};
    worker->finish(60s);
    return cost;
  }

  Lab& lab_;
  std::filesystem::path library_;
  Nanos duration_;
};

}  // namespace

void addRows(std::vector<Measure>& all, std::vector<Measure> rows,
             const std::function<std::vector<Figure>()>& run) {
  const auto figures = std::make_shared<std::optional<std::vector<Figure>>>();
  for (size_t index = 0; index < rows.size(); ++index) {
    rows[index].take = [=]() -> std::optional<Figure> {
      *figures = *figures ? *figures : run();
      return (*figures)->empty() ? std::nullopt : std::optional((*figures)->at(index));
    };
    all.push_back(rows[index]);
  }
}

std::vector<Measure> allMeasures(Lab& lab, const std::filesystem::path& library, Nanos duration) {
  constexpr auto kOpen = std::nullopt;
  const auto subject = std::make_shared<Subject>(lab, library, duration);
  std::vector<Measure> all;
  for (const unsigned limit : {10, 30, 60}) {
    for (const loads::ComputeLoad& load : loads::busyLoads()) {
      all.push_back({fmt::format("share/{}/{}", limit, load.name), "% of bare", limit - 1.5,
                     limit + 1.5,
                     [=] { return subject->percentOfBare("busy", load.name, limit); }});
    }
  }
  for (const loads::ComputeLoad& load : loads::fineLoads()) {
    all.push_back({fmt::format("pause/{}", load.name), "ms", kOpen, 100,
                   [=] { return subject->longestPause(load.name); }});
  }
  for (const loads::ComputeLoad& load : loads::lightLoads()) {
    all.push_back({fmt::format("light/{}", load.name), "% of bare", 98, kOpen,
                   [=] { return subject->percentOfBare("light", load.name, kLimit); }});
  }
  for (const loads::MemoryWay& way : loads::memoryWays()) {
    constexpr double kCapMiB = static_cast<double>(kCap) / kMiB;
    const auto lowest = way.name == "plain" ? std::optional(0.98 * kCapMiB) : kOpen;
    all.push_back({fmt::format("memory/{}", way.name), "MiB", lowest, kCapMiB,
                   [=] { return subject->peakMemory(way); }});
  }
  all.insert(
      all.end(),
      {{"cost/launch-memory-cap", "% of bare", 99, kOpen,
        [=] { return subject->launchRate(kNoLimit); }},
       {"cost/launch-limit-99", "% of bare", 97, kOpen, [=] { return subject->launchRate(99); }},
       {"cost/pooled-allocation", "us added", kOpen, 0.3,
        [=] { return subject->pooledAllocation(); }},
       {"start/1-process", "x bare", kOpen, 1.1, [=] { return subject->startTime(1); }},
       {"start/16-processes", "x bare", kOpen, 1.1, [=] { return subject->startTime(16); }},
       {"start/without-cuda", "ms added", kOpen, 0.3, [=] { return subject->idleStart(); }}});
  return all;
}

}  // namespace tranche::bench
