#include "cli/bench/sharing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/failure.h"
#include "base/installation.h"
#include "cli/bench/crowd.h"
#include "cli/container.h"
#include "loads/compute_loads.h"
#include "state/units.h"

namespace tranche::cli {
namespace {

using Figures = std::vector<Figure>;
using Times = Crowd::Times;

constexpr uint64_t kCap = 4 * kGiB;

double inSeconds(Nanos time) {
  return std::chrono::duration<double>(time).count();
}

double mean(const Times& times) {
  return std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size());
}

double percentile99(Times times) {
  std::ranges::sort(times);
  return times.at((times.size() - 1) * 99 / 100);
}

/// Milliseconds from `change` until the work done keeps to the line of its final rate. `before`
/// and `percent` are what it had and what it should now have.
Figure settling(const Times& ends, double bareRate, double change, double before, double percent,
                Nanos duration) {
  // Two turns, within which a tenant's progress comes in steps.
  constexpr double kTolerance = 0.020;
  const double end = inSeconds(duration);
  const double tailStart = (change + end) / 2;
  Times tail;
  std::ranges::copy_if(ends, std::back_inserter(tail),
                       [&](double time) { return time > tailStart && time < end; });
  const double rate = tail.size() < 2 ? 0 : loads::slopeOf(tail);
  if (std::abs(100 * rate / bareRate - percent) > 3) {
    fail(fmt::format("it ended at {:.1f}%, not {}%", 100 * rate / bareRate, percent));
  }
  const auto firstOfTail =
      static_cast<double>(std::ranges::upper_bound(ends, tailStart) - ends.begin());
  const double middleRound = firstOfTail + static_cast<double>(tail.size() - 1) / 2;
  const double middleTime = mean(tail);
  double settled = change;
  for (size_t round = 0; ends[round] < tailStart; ++round) {
    const double offLine =
        static_cast<double>(round) - middleRound - rate * (ends[round] - middleTime);
    settled =
        std::abs(offLine / bareRate) > kTolerance ? std::max(settled, ends[round + 1]) : settled;
  }
  // It comes within the tolerance this much before it meets the line.
  const double early = kTolerance * 100 / (before - percent);
  return {1e3 * (settled + early - change), fmt::format("then {:.1f}%", 100 * rate / bareRate)};
}

class Sharing {
 public:
  struct Member {
    Setting setting;
    unsigned share;
    std::string_view load = "1ms";
  };

  Sharing(Lab& lab, std::filesystem::path library, Nanos duration)
      : lab_(lab), library_(std::move(library)), duration_(duration) {}

  Member capped(unsigned share, std::string_view load = "1ms") const {
    return {lab_.underLibrary(library_, kCap, share), share, load};
  }

  /// The furthest that any is from its share, and the sum.
  Figures split(const std::vector<Member>& members) const {
    const std::vector<double> got = deliver(members);
    double worst = 0;
    for (size_t i = 0; i < got.size(); ++i) {
      worst = std::max(worst, std::abs(got[i] - members[i].share));
    }
    return {{worst, fmt::format("{:.1f}", fmt::join(got, "/"))},
            {std::accumulate(got.begin(), got.end(), 0.0), ""}};
  }

  Figures ten() const {
    std::vector<Member> members(10);
    std::ranges::generate(members, [&] { return capped(10); });
    return split(members);
  }

  /// The limits add up to more than the card, so that they cannot do the work of the turns.
  Figures fourProcesses() const {
    const Member many = capped(70);
    const std::vector<double> got = deliver({capped(70), many, many, many, many});
    const double four = std::accumulate(got.begin() + 1, got.end(), 0.0);
    return {{std::abs(four - got[0]), fmt::format("four {:.1f}, one {:.1f}", four, got[0])}};
  }

  Figures light(const Crowd::Requests& requests) const {
    const double rest = inSeconds(requests.rest);
    const double bare = mean(serveAlone(requests, duration_ / 4));
    Crowd crowd(lab_);
    crowd.addServer(capped(30).setting, requests);
    crowd.addBusy(capped(60).setting, "1ms");
    const std::vector<Times> times = crowd.run(duration_);
    return {{100 * (bare + rest) / (mean(times[0]) + rest),
             fmt::format("the busy one {:.1f}%", percent(times[1], "1ms", duration_))}};
  }

  /// What is added to the server's p99, and what the batch job keeps.
  Figures urgent() const {
    constexpr Crowd::Requests kRequests{62, 100us, 19ms};
    const Nanos duration = 2 * duration_;
    const double alone = percentile99(serveAlone(kRequests, duration_ / 2));
    Setting server = capped(30).setting;
    server.variables["CUDA_TASK_PRIORITY"] = "0";
    Crowd crowd(lab_);
    crowd.addServer(server, kRequests);
    crowd.addBusy(capped(0).setting, loads::kBatchLoad);
    const std::vector<Times> times = crowd.run(duration);
    const double beside = percentile99(times[0]);
    return {
        {1e3 * (beside - alone), fmt::format("{:.2f} ms, alone {:.2f}", 1e3 * beside, 1e3 * alone)},
        {percent(times[1], loads::kBatchLoad, duration), ""}};
  }

  Figures burstAlone(std::string_view load) const {
    const double rate =
        lab_.runLoad(underRun({"--compute", "30", "--burst", "100"}), "busy", load, duration_ / 2);
    return {{100 * rate / lab_.bareRate("busy", load), ""}};
  }

  Figures burstYields() const {
    Crowd crowd(lab_);
    crowd.addBusy(underRun({"--compute", "30", "--burst", "100"}), "deep-queue");
    crowd.addBusy(underRun({"--compute", "70", "--burst", "100"}), "1ms", duration_ / 4);
    return {settling(crowd.run(duration_)[0], lab_.bareRate("busy", "deep-queue"),
                     inSeconds(duration_ / 4), 100, 30, duration_)};
  }

  Figures resize() const {
    Crowd crowd(lab_);
    crowd.addBusy(underRun({"--compute", "70", "--name", name_}), "deep-queue");
    const std::vector<Times> times = crowd.run(duration_, [&](Nanos start) {
      sleepFor(start + duration_ / 4 - monotonicNow());
      lab_.command({"set", name_, "--compute", "20"});
    });
    return {settling(times[0], lab_.bareRate("busy", "deep-queue"), inSeconds(duration_ / 4), 70,
                     20, duration_)};
  }

  Figures status() const {
    const std::vector<Member> members{
        {underRun({"--compute", "20", "--name", name_ + "-0"}), 20, "20us"},
        {underRun({"--compute", "30", "--burst", "100", "--name", name_ + "-1"}), 30, "1ms"}};
    nlohmann::json report;
    const std::vector<double> got = deliver(members, [&](Nanos start) {
      sleepFor(start + duration_ / 4 - monotonicNow());
      report = nlohmann::json::parse(lab_.command({"status", "--json"}));
    });
    std::vector<double> shown(got.size());
    for (const auto& card : report["cards"]) {
      for (const auto& tenant : card["tenants"]) {
        const std::string name = tenant["name"];
        if (name.starts_with(name_ + "-")) {
          shown.at(name.back() - '0') += tenant["delivered_percent"].get<double>();
        }
      }
    }
    return {{std::max(std::abs(shown[0] - got[0]), std::abs(shown[1] - got[1])),
             fmt::format("shown {:.1f}, delivered {:.1f}", fmt::join(shown, "/"),
                         fmt::join(got, "/"))}};
  }

  /// Either could take the whole card, so only the turns divide it.
  Figures contained() const {
    std::vector<Member> members;
    for (const unsigned share : {30, 70}) {
      Setting setting{
          {}, containerWrapper(lab_.grantFolder({.memory = kCap, .share = share}), library_)};
      std::vector<std::string> trial = setting.wrapper;
      trial.emplace_back("true");
      if (Child(trial, {}).finish(60s) != 0) {
        return {};
      }
      if (lab_.inventory().cards().size() > 1) {
        setting.wrapper.push_back(
            fmt::format("CUDA_VISIBLE_DEVICES={}", lab_.card().id.text().view()));
      }
      members.push_back({setting, share});
    }
    return split(members);
  }

 private:
  Setting underRun(std::vector<std::string> flags) const { return lab_.underRun(std::move(flags)); }

  double percent(const Times& ends, std::string_view load, Nanos duration) const {
    return percentDelivered(ends, lab_.bareRate("busy", load), duration);
  }

  std::vector<double> deliver(const std::vector<Member>& members,
                              const std::function<void(Nanos)>& meanwhile = {}) const {
    Crowd crowd(lab_);
    for (const Member& member : members) {
      crowd.addBusy(member.setting, member.load);
    }
    const std::vector<Times> times = crowd.run(duration_, meanwhile);
    std::vector<double> got;
    got.reserve(members.size());
    for (size_t i = 0; i < members.size(); ++i) {
      got.push_back(percent(times[i], members[i].load, duration_));
    }
    return got;
  }

  Times serveAlone(const Crowd::Requests& requests, Nanos duration) const {
    Crowd crowd(lab_);
    crowd.addServer({}, requests);
    return crowd.run(duration).front();
  }

  Lab& lab_;
  std::filesystem::path library_;
  Nanos duration_;
  std::string name_ = fmt::format("bench-{}", getpid());
};

}  // namespace

double percentDelivered(const std::vector<double>& ends, double bareRate, Nanos duration) {
  Times middle;
  std::ranges::copy_if(ends, std::back_inserter(middle), [&](double time) {
    return time > inSeconds(duration / 4) && time < inSeconds(duration);
  });
  return middle.size() < 2 ? 0 : 100 * loads::slopeOf(middle) / bareRate;
}

std::vector<Measure> sharingMeasures(Lab& lab, const std::filesystem::path& library, bool isOurs,
                                     Nanos duration) {
  constexpr auto kOpen = std::nullopt;
  const auto sharing = std::make_shared<Sharing>(lab, library, duration);
  std::vector<Measure> all;
  // One run gives a figure to each of its rows.
  auto add = [&](std::vector<Measure> rows, const std::function<Figures()>& run) {
    const auto figures = std::make_shared<std::optional<Figures>>();
    for (size_t index = 0; index < rows.size(); ++index) {
      rows[index].take = [=]() -> std::optional<Figure> {
        *figures = *figures ? *figures : run();
        return (*figures)->empty() ? std::nullopt : std::optional((*figures)->at(index));
      };
      all.push_back(rows[index]);
    }
  };
  auto splitRows = [&](const std::string& name) {
    return std::vector<Measure>{{name + "/error", "points", kOpen, 1.5, {}},
                                {name + "/total", "% of card", 97, kOpen, {}}};
  };
  auto ifOurs = [&](const std::function<Figures()>& run) {
    return isOurs ? run : [] { return Figures(); };
  };
  Sharing& of = *sharing;

  add(splitRows("together/20-30-50"), [sharing, &of] {
    return of.split({of.capped(20), of.capped(30), of.capped(50)});
  });
  add(splitRows("together/mixed"), [sharing, &of] {
    return of.split({of.capped(20, "20us"), of.capped(30, "25ms"), of.capped(50)});
  });
  add(splitRows("together/ten"), [=] { return sharing->ten(); });
  add({{"together/four-processes", "points", kOpen, 2, {}}},
      [=] { return sharing->fourProcesses(); });
  add({{"together/light-3ms", "% of bare", 88, kOpen, {}}}, [=] {
    return sharing->light({3, 1ms, 9500us});
  });
  add({{"together/light-1ms", "% of bare", 88, kOpen, {}}}, [=] {
    return sharing->light({1, 1ms, 3170us});
  });
  add({{"together/urgent/p99", "ms added", kOpen, 1.5, {}},
       {"together/urgent/batch", "% of bare", 68, kOpen, {}}},
      [=] { return sharing->urgent(); });
  add(splitRows("together/contained"), ifOurs([=] { return sharing->contained(); }));
  for (const std::string_view load : {"20us", "1ms"}) {
    add({{fmt::format("burst/alone-{}", load), "% of bare", 99, kOpen, {}}},
        ifOurs([=] { return sharing->burstAlone(load); }));
  }
  add({{"burst/back-at-share", "ms", kOpen, 200, {}}},
      ifOurs([=] { return sharing->burstYields(); }));
  add({{"control/set", "ms", kOpen, 200, {}}}, ifOurs([=] { return sharing->resize(); }));
  add({{"control/status", "points", kOpen, 2, {}}}, ifOurs([=] { return sharing->status(); }));
  return all;
}

}  // namespace tranche::cli
