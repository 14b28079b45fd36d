#pragma once

#include "kubectl/survey.h"

namespace tranche::kubectl {

/// What the doctor needs beyond a survey.
struct Tests {
  Json::array_t namespaces;
  Json::array_t runtimeClasses;
  /// What the API server said to a dry run of a pod that our webhook would refuse.
  std::string webhookReply;
};

Tests runTests(const Kubectl& kubectl, const Survey& survey);

/// A list of findings, each with a verdict (ok, note or FAIL), a check and a message. With `node`,
/// it also says whether that one is ready for our agent.
Json diagnose(const Survey& survey, const Tests& tests, const std::string& node);
std::string renderFindings(const Json& findings);

}  // namespace tranche::kubectl
