#pragma once

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>

#include <chrono>
#include <string>

namespace tranche::scheduler {

/// The scheduler's own figures: how long it takes, and what it refuses. Any thread may call.
class RequestMetrics {
 public:
  void took(const std::string& verb, std::chrono::duration<double> time) {
    static const prometheus::Histogram::BucketBoundaries kBuckets{
        0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};
    durations_.Add({{"verb", verb}}, kBuckets).Observe(time.count());
  }
  void refused(const std::string& verb, const std::string& reason) {
    refusals_.Add({{"verb", verb}, {"reason", reason}}).Increment();
  }
  void evicted(size_t pods) { evictions_.Increment(static_cast<double>(pods)); }

  std::vector<prometheus::MetricFamily> collect() const { return registry_.Collect(); }

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Histogram>& durations_ =
      prometheus::BuildHistogram()
          .Name("tranche_scheduler_request_duration_seconds")
          .Help("Time to answer kube-scheduler or the API server")
          .Register(registry_);
  prometheus::Family<prometheus::Counter>& refusals_ =
      prometheus::BuildCounter()
          .Name("tranche_scheduler_refusals_total")
          .Help("Requests that were refused, once for each reason")
          .Register(registry_);
  prometheus::Counter& evictions_ = prometheus::BuildCounter()
                                        .Name("tranche_scheduler_evictions_total")
                                        .Help("Pods evicted to make room for more important ones")
                                        .Register(registry_)
                                        .Add({});
};

}  // namespace tranche::scheduler
