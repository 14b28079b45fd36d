#pragma once

#include "kubectl/survey.h"

namespace tranche::kubectl {

/// Each agent's /usage by its node; or, as a string, why it could not be had.
Json fetchUsage(const Kubectl& kubectl, const Survey& survey);

/// What is booked against what is used. With `space`, only that namespace's containers are listed.
Json top(const Survey& survey, const Json& usage, const std::string& space);
std::string renderTop(const Json& top);

}  // namespace tranche::kubectl
