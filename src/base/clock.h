#pragma once

#include <chrono>
#include <ctime>

namespace tranche {

using namespace std::chrono_literals;

/// A duration, or a point on CLOCK_MONOTONIC, which all processes of a host share.
using Nanos = std::chrono::nanoseconds;

inline Nanos monotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return std::chrono::seconds(now.tv_sec) + Nanos(now.tv_nsec);
}

inline timespec toTimespec(Nanos time) {
  return {.tv_sec = time / 1s, .tv_nsec = (time % 1s).count()};
}

/// A signal ends the sleep early, so callers loop on their condition. Leaves errno alone.
inline void sleepFor(Nanos duration) {
  const timespec span = toTimespec(duration);
  clock_nanosleep(CLOCK_MONOTONIC, 0, &span, nullptr);
}

}  // namespace tranche
