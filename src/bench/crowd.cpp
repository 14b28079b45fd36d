#include "bench/crowd.h"

#include <fmt/format.h>

#include "loads/compute_loads.h"

namespace tranche::bench {

void Crowd::addBusy(const Setting& setting, std::string_view load, Nanos delay) {
  workers_.emplace_back(lab_.start(setting, {"on-cue", std::string(load), lab_.speed()}), delay);
}

void Crowd::addServer(const Setting& setting, const Requests& requests) {
  workers_.emplace_back(lab_.start(setting, {"serve", std::to_string(requests.kernels),
                                             lab_.speed(), std::to_string(requests.length.count()),
                                             std::to_string(requests.rest.count())}),
                        0s);
}

std::vector<Crowd::Times> Crowd::run(Nanos duration, const std::function<void(Nanos)>& meanwhile) {
  for (const auto& [worker, delay] : workers_) {
    Lab::resultOf(*worker, 120s);
  }
  const Nanos start = monotonicNow() + 20ms;
  for (const auto& [worker, delay] : workers_) {
    worker->writeLine(fmt::format("{} {} {}", start.count(), (start + delay).count(),
                                  (start + duration).count()));
  }
  if (meanwhile) {
    meanwhile(start);
  }
  std::vector<Times> all;
  for (const auto& [worker, delay] : workers_) {
    Times& times =
        all.emplace_back(static_cast<size_t>(Lab::resultOf(*worker, 2 * duration + 60s)));
    std::ranges::generate(times, [&worker = worker] { return Lab::resultOf(*worker, 60s); });
  }
  for (const auto& [worker, delay] : workers_) {
    worker->finish(60s);
  }
  return all;
}

std::vector<double> speedsOf(Lab& lab, const std::vector<Member>& members, Nanos duration,
                             const std::function<void(Nanos)>& meanwhile) {
  Crowd crowd(lab);
  for (const Member& member : members) {
    crowd.addBusy(member.setting, member.load);
  }
  const std::vector<Crowd::Times> times = crowd.run(duration, meanwhile);
  std::vector<double> speeds;
  speeds.reserve(members.size());
  for (size_t i = 0; i < members.size(); ++i) {
    speeds.push_back(percentDelivered(times[i], lab.bareRate("busy", members[i].load), duration));
  }
  return speeds;
}

std::vector<Member> withNoLimiter(std::vector<Member> members) {
  std::ranges::for_each(members, [](Member& member) { member.setting = {}; });
  return members;
}

double percentDelivered(const Crowd::Times& ends, double bareRate, Nanos duration) {
  Crowd::Times middle;
  std::ranges::copy_if(ends, std::back_inserter(middle), [&](double time) {
    return time > duration / 4.0s && time < duration / 1.0s;
  });
  return middle.size() < 2 ? 0 : 100 * loads::slopeOf(middle) / bareRate;
}

}  // namespace tranche::bench
