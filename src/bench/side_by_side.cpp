#include "bench/side_by_side.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "bench/crowd.h"
#include "state/units.h"

namespace tranche::bench {
namespace {

using Figures = std::vector<Figure>;
using Loads = std::vector<std::string_view>;

constexpr std::string_view kHostBound = "host-bound";
/// A quarter more than that load needs.
constexpr unsigned kRoomyCap = 25;

class SideBySide {
 public:
  SideBySide(Lab& lab, std::filesystem::path library, Nanos duration)
      : lab_(lab), library_(std::move(library)), duration_(duration) {}

  /// A `cap` of zero limits only the memory.
  Figures capped(const Loads& loads, unsigned cap) {
    return againstBare(loads, [&] { return tenant(cap); });
  }

  Figures borrowing(const Loads& loads) {
    const std::string share = std::to_string(100 / loads.size());
    return againstBare(loads, [&] {
      return lab_.underRun({"--compute", share, "--burst", "100"});
    });
  }

  /// The speed of a capped busy tenant, and that of the slowest of three host-bound neighbours.
  Figures besideCappedBusy(unsigned cap) {
    std::vector<Member> members{{tenant(cap)}};
    std::generate_n(std::back_inserter(members), 3, [&] { return Member{tenant(0), kHostBound}; });
    const std::vector<double> got = speedsOf(lab_, members, 2 * duration_);
    const std::vector<double>& bare = bareSpeeds(members);
    auto slowest = [](const std::vector<double>& speeds) {
      return *std::min_element(speeds.begin() + 1, speeds.end());
    };
    return {{got[0], "", bare[0]}, {slowest(got), "", slowest(bare)}};
  }

 private:
  Setting tenant(unsigned cap) { return lab_.underLibrary(library_, 4 * kGiB, cap); }

  const std::vector<double>& bareSpeeds(const std::vector<Member>& members) {
    Loads loads;
    std::ranges::transform(members, std::back_inserter(loads), &Member::load);
    if (!bareSpeeds_.contains(loads)) {
      bareSpeeds_[loads] = speedsOf(lab_, withNoLimiter(members), duration_);
    }
    return bareSpeeds_[loads];
  }

  /// The sum of the speeds, and the slowest job's, as percentages of the same with no limiter.
  Figures againstBare(const Loads& loads, const std::function<Setting()>& newTenant) {
    std::vector<Member> members;
    std::ranges::transform(loads, std::back_inserter(members), [&](std::string_view load) {
      return Member{newTenant(), load};
    });
    const std::vector<double> got = speedsOf(lab_, members, duration_);
    const std::vector<double>& bare = bareSpeeds(members);
    double slowest = 100 * got[0] / bare[0];
    for (size_t i = 1; i < got.size(); ++i) {
      slowest = std::min(slowest, 100 * got[i] / bare[i]);
    }
    const std::string detail = fmt::format("of their speed alone {:.0f}, bare {:.0f}",
                                           fmt::join(got, "/"), fmt::join(bare, "/"));
    return {{100 * sum(got) / sum(bare), detail, 100}, {slowest, "", 100}};
  }

  Lab& lab_;
  std::filesystem::path library_;
  Nanos duration_;
  std::map<Loads, std::vector<double>> bareSpeeds_;
};

}  // namespace

std::vector<Measure> sideBySideMeasures(Lab& lab, const std::filesystem::path& library, bool isOurs,
                                        Nanos duration) {
  constexpr auto kOpen = std::nullopt;
  const auto subject = std::make_shared<SideBySide>(lab, library, duration);
  std::vector<Measure> all;
  auto addUncapped = [&](const std::string& name, const Loads& loads) {
    auto rows = [&](std::string_view limits) {
      return std::vector<Measure>{
          {fmt::format("beside/{}/{}/sum", name, limits), "% of bare", 97, kOpen, {}},
          {fmt::format("beside/{}/{}/slowest", name, limits), "% of bare", 92, kOpen, {}}};
    };
    addRows(all, rows("memory"), [=] { return subject->capped(loads, 0); });
    addRows(all, rows("burst"), [=] { return isOurs ? subject->borrowing(loads) : Figures(); });
  };
  for (const size_t count : {2, 4, 8}) {
    addUncapped(std::to_string(count), Loads(count, kHostBound));
  }
  for (const size_t count : {1, 4}) {
    addRows(all, {{fmt::format("beside/{}/capped", count), "% of bare", 93, kOpen, {}}},
            [=] { return subject->capped(Loads(count, kHostBound), kRoomyCap); });
  }
  addUncapped("busy", {kHostBound, "1ms"});
  for (const auto& [cap, rest] : {std::pair(40U, 60), std::pair(80U, 16)}) {
    addRows(all,
            {{fmt::format("beside/busy-{}/share", cap), "% of alone", cap - 3, cap + 3, {}},
             {fmt::format("beside/busy-{}/others", cap), "% of alone", rest, kOpen, {}}},
            [subject, cap = cap] { return subject->besideCappedBusy(cap); });
  }
  return all;
}

}  // namespace tranche::bench
