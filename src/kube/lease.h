#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "kube/json.h"

namespace tranche::kube {

/// Works out, from readings of a Lease, until when a holder on this host surely has it. Clocks of
/// different machines are never compared: others must wait out the Lease's duration from a renewal,
/// and a renewal comes after the last reading that lacked it began.
class LeaseTenure {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// kube-scheduler calls itself by its host name, an underscore and a random part.
  explicit LeaseTenure(std::string host) : host_(std::move(host)) {}

  /// `lease` is null if there is none. `asked` is when the reading began.
  void observe(const Json& lease, Time asked);

  Time heldUntil() const { return heldUntil_; }

  /// Changes whenever someone else may have held the Lease in between.
  uint64_t term() const { return term_; }

 private:
  std::string host_;
  std::optional<Time> lastAsked_;
  Json lastSpec_;
  Time heldUntil_;
  uint64_t term_ = 0;
};

}  // namespace tranche::kube
