#pragma once

#include "http/server.h"
#include "scheduler/admission.h"
#include "scheduler/request_metrics.h"

namespace tranche::scheduler {

/// The API server's AdmissionReview protocol. Each verb takes the request's body.
class Webhook {
 public:
  Webhook(AdmissionSettings settings, const kube::DeviceConfig& config, Allowance allowance,
          Tally& tally)
      : settings_(std::move(settings)),
        config_(config),
        allowance_(std::move(allowance)),
        tally_(tally) {}

  /// For a MutatingWebhookConfiguration.
  http::Response mutate(const std::string& body) const;
  /// For a ValidatingWebhookConfiguration.
  http::Response validate(const std::string& body) const;

 private:
  using Judge = std::function<Admission(const kube::Json& request, kube::Json& pod)>;
  http::Response review(const char* verb, const std::string& body, const Judge& judge) const;

  AdmissionSettings settings_;
  const kube::DeviceConfig& config_;
  Allowance allowance_;
  Tally& tally_;
};

}  // namespace tranche::scheduler
