#include "cli/set.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>

#include "base/file.h"
#include "cli/status.h"
#include "host/run_files.h"
#include "host/usage_sampler.h"
#include "state/units.h"
#include "util/failure.h"

namespace tranche::cli {
namespace {

/// The user's own job of that name, or else anyone's.
host::GrantFile findJob(const std::string& name) {
  std::vector<host::GrantFile> jobs = host::sweepEndedRuns();
  auto dropOthers = [&] {
    std::erase_if(jobs, [&](const host::GrantFile& job) { return job.grant.name.view() != name; });
  };
  dropOthers();
  if (jobs.empty()) {
    jobs = host::launchedRuns();
    dropOthers();
  }
  if (jobs.empty()) {
    fail("no job called ", Quoted{name},
         " was started by tranche run; limits from HAMi's variables cannot be changed");
  }
  if (jobs.size() > 1 || (jobs.front().owner != geteuid() && geteuid() != 0)) {
    fail("the job ", Quoted{name}, " is another user's; run this as that user");
  }
  if (std::ranges::any_of(host::ownGrants(), [&](const Grant& own) {
        return own.ledger.view() == jobs.front().grant.ledger.view();
      })) {
    fail("a job cannot change its own limits; run this outside it");
  }
  return jobs.front();
}

/// Keeps two changes at once from losing one. Any user can take the lock, so it is not waited for
/// long.
File lockGrant(const std::filesystem::path& path) {
  for (const Nanos deadline = monotonicNow() + 2s;; sleepFor(1ms)) {
    File file = File::open(path.c_str(), O_RDONLY | O_NOFOLLOW);
    const bool isLocked = flock(file.get(), LOCK_EX | LOCK_NB) == 0;
    // With no link left, it has been replaced meanwhile.
    if ((isLocked && file.facts().value_or(FileFacts{}).links > 0) || monotonicNow() > deadline) {
      return file;
    }
  }
}

}  // namespace

void setLimits(const std::string& name, const LimitFlags& flags, Hardware hardware) {
  if (flags.isEmpty()) {
    fail("nothing to change; give --memory, --compute, --burst or --priority");
  }
  const Inventory inventory(hardware);
  host::GrantFile job = findJob(name);
  const File lock = lockGrant(job.path);
  job.grant = orFail(Grant::read(job.path.native()));
  for (CardGrant& granted : job.grant.cards()) {
    const CardInfo& card = inventory.find(granted.id.text());
    if (granted.limits.control == Control::Observe) {
      fail("the job ", Quoted{name}, " runs under --observe, which enforces nothing");
    }
    granted.limits = flags.appliedTo(granted.limits, card.totalBytes);
    if (flags.memory && card.totalBytes != 0 && granted.limits.memory > card.totalBytes) {
      fail("--memory: ", inMiB(granted.limits.memory), " is more than the card's ",
           inMiB(card.totalBytes));
    }
  }
  host::replaceGrant(job);
  for (const auto& [id, limits] : job.grant.cards()) {
    const CardInfo& card = inventory.find(id.text());
    fmt::print("{} on card {}: memory {}, time {}, priority {}\n", name, card.index,
               limits.memory == kNoCap ? "uncapped" : inMiB(limits.memory).view(),
               shareText(limits), limits.priority);
    host::warnIfOverbooked(card, name, job.owner, limits);
  }
}

}  // namespace tranche::cli
