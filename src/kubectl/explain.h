#pragma once

#include "kubectl/survey.h"

namespace tranche::kubectl {

/// Why a pod is where it is, or what each card lacks. Someone who may not list the cluster has no
/// `survey`, and gets what the pod and its events say.
Json explain(const Json& pod, const Result<Survey>& survey, const Json::array_t& quotas,
             Json::array_t events);
std::string renderExplanation(const Json& explanation);

}  // namespace tranche::kubectl
