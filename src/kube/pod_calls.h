// Writes to a pod. Each names its UID, so that none can hit a later pod of the same name.
#pragma once

#include <array>

#include "kube/json.h"
#include "kube/objects.h"
#include "kube/transport.h"

namespace tranche::kube {

/// The first is unknown before Kubernetes 1.22.
inline constexpr std::array kEvictionVersions{"policy/v1", "policy/v1beta1"};

/// Merges `metadata` into the pod's.
Call patchPod(const PodRef& pod, Json metadata);
Call evictPod(const PodRef& pod, const char* version);
Call deletePod(const PodRef& pod);

/// The lasting record of a booking.
Json bookingAnnotations(const std::string& node, const placement::Booking& booking);

}  // namespace tranche::kube
