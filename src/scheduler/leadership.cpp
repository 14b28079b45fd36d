#include "scheduler/leadership.h"

#include <spdlog/spdlog.h>

#include "kube/backoff.h"
#include "kube/lease.h"

namespace tranche::scheduler {
namespace {

using namespace std::chrono_literals;

enum class Phase { Following, Settling, Listing };

/// Returns what went wrong, if anything.
std::string readLease(kube::Transport& api, const std::string& path, kube::LeaseTenure& tenure,
                      const std::stop_token& stop) {
  const auto asked = std::chrono::steady_clock::now();
  const kube::Reply reply = api.send({.path = path, .timeout = 3s, .stop = stop});
  const Result<kube::Json> lease = kube::parseJson(reply.body);
  if (lease && (reply.isOk() || reply.status == 404)) {
    tenure.observe(*lease, asked);
  }
  return reply.isOk() ? "" : reply.problem();
}

}  // namespace

Leadership::Leadership(kube::Transport& api, Options options, Duties duties)
    : api_(api),
      options_(std::move(options)),
      duties_(std::move(duties)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

std::optional<Leadership::Term> Leadership::term() const {
  return awaitTerm({});
}

std::optional<Leadership::Term> Leadership::awaitTerm(Millis timeout) const {
  const auto leads = [&] { return leads_ && !hasResigned_ && Clock::now() < until_; };
  std::unique_lock lock(mutex_);
  if (timeout > Millis::zero()) {
    changed_.wait_for(lock, timeout, [&] { return leads() || hasResigned_; });
  }
  return leads() ? std::optional(term_) : std::nullopt;
}

void Leadership::resign() {
  const std::lock_guard lock(mutex_);
  hasResigned_ = true;
  changed_.notify_all();
}

void Leadership::publish(bool leads, Clock::time_point until) {
  const std::lock_guard lock(mutex_);
  if (leads != leads_) {
    spdlog::info(leads ? "leading" : "no longer leading");
    ++term_;
  }
  leads_ = leads;
  until_ = until;
  changed_.notify_all();
}

void Leadership::run(const std::stop_token& stop) {
  kube::LeaseTenure tenure(options_.host);
  Phase phase = Phase::Following;
  Clock::time_point settledAt;
  Clock::time_point until;
  std::string lastProblem;
  do {
    const uint64_t termBefore = tenure.term();
    const Clock::time_point untilBefore = until;
    until = Clock::time_point::max();
    if (!options_.lease.empty()) {
      const std::string problem = readLease(api_, options_.lease, tenure, stop);
      if (std::exchange(lastProblem, problem).empty() && !problem.empty()) {
        spdlog::warn("reading the Lease: {}", problem);
      }
      until = tenure.heldUntil();
    }
    const Clock::time_point now = Clock::now();
    // Any gap ends the term, since Bindings in doubt are then left for the next list to settle.
    if (now >= std::min(until, untilBefore) || tenure.term() != termBefore) {
      phase = Phase::Following;
    }
    if (phase == Phase::Following && now < until) {
      phase = Phase::Settling;
      settledAt = now + options_.landingTime;
    } else if (phase == Phase::Settling && now >= settledAt) {
      duties_.rebuild();
      phase = Phase::Listing;
    }
    publish(phase == Phase::Listing && duties_.isRebuilt(), until);
    duties_.everyInterval();
  } while (kube::pause(options_.interval, stop));
}

}  // namespace tranche::scheduler
