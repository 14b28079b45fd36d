// Ways to judge what virtual_host.h's run gives.
#pragma once

#include <gmock/gmock.h>

#include <numeric>

#include "policy/loads.h"

namespace tranche::test {

using Jobs = std::vector<Job>;

inline Jobs operator+(Jobs first, const Jobs& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline auto isBetween(double least, double most) {
  return testing::AllOf(testing::Ge(least), testing::Le(most));
}

inline std::vector<double> speeds(const std::vector<Outcome>& outcomes) {
  std::vector<double> all(outcomes.size());
  std::ranges::transform(outcomes, all.begin(), &Outcome::speed);
  return all;
}

inline double sum(const std::vector<double>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0);
}

/// The speeds of the same jobs with no limiter.
inline std::vector<double> bareSpeeds(Jobs jobs, const Conditions& conditions = {}) {
  for (Job& job : jobs) {
    job.limits.reset();
  }
  return speeds(run(jobs, conditions));
}

/// The targets are percentages of the speeds with no limiter. A job can gain only what another
/// loses, so the margins hold above 100 as they do below.
inline void expectAsFastAsBare(const Jobs& jobs, double inSum, double forEach,
                               const Conditions& conditions = {}) {
  const std::vector<double> got = speeds(run(jobs, conditions));
  const std::vector<double> bare = bareSpeeds(jobs, conditions);
  EXPECT_THAT(100 * sum(got) / sum(bare), isBetween(inSum, 200 - inSum));
  for (size_t job = 0; job < jobs.size(); ++job) {
    EXPECT_THAT(100 * got[job] / bare[job], isBetween(forEach, 200 - forEach)) << "job " << job;
  }
}

/// For jobs whose steps or turns are long.
inline const Conditions kLongRun{.from = 500ms, .to = 3s};

}  // namespace tranche::test
