#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace tranche::kube {

/// A Kubernetes quantity, such as 3k, 500m, 1.5Gi or 1e3. Both figures are rounded away from zero,
/// and stop at kLargest so that sums of them cannot overflow.
struct Quantity {
  static constexpr int64_t kLargest = int64_t{1} << 52;

  int64_t units = 0;
  int64_t thousandths = 0;
  bool isWhole = true;
};

Result<Quantity> parseQuantity(std::string_view text);

}  // namespace tranche::kube
