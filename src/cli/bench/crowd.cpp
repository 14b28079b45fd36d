#include "cli/bench/crowd.h"

#include <fmt/format.h>

namespace tranche::cli {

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

}  // namespace tranche::cli
