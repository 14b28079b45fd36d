#include "limiter/terms.h"

#include <fcntl.h>

#include "base/environment.h"
#include "base/random.h"
#include "state/folder.h"

namespace tranche {
namespace {

constexpr std::string_view kTenantVariable = "TRANCHE_TENANT";
constexpr std::string_view kUnnamedPrefix = "env-";
constexpr mode_t kOwnerOnly = 0600;
// Those who name one cache file share a budget whichever user they are, as under HAMi.
constexpr mode_t kEveryone = 0666;

bool isLedgerNamed() {
  return !variable(kSharedCacheVariable).empty() || !variable(kTenantVariable).empty();
}

/// Nobody waits for such a tenant's end, so the next one to start clears up after it.
void sweepUnnamedLedgers(const Path& folder) {
  // A tenant between two of its processes keeps its ledger, and so its debt.
  constexpr int64_t kGraceSeconds = 60;
  const auto prefix = Text<63>::of(ownFilePrefix(), kUnnamedPrefix);
  forEachFileIn(folder.cString(), [&](std::string_view name) {
    if (name.starts_with(prefix.view())) {
      const Path path = Path::of(folder, "/", name);
      const auto facts = File::open(path.cString(), O_RDONLY | O_NOFOLLOW).facts();
      if (facts && facts->secondsSinceChange > kGraceSeconds) {
        Ledger::removeIfUnused(path.cString());
      }
    }
  });
}

Result<> joinUnnamedLedger(Ledger& ledger, std::string_view identity) {
  const Path folder = stateFolder();
  const Path path =
      Path::of(folder, "/", ownFilePrefix(), kUnnamedPrefix, Hex{hashText(identity)}, ".ledger");
  if (access(path.cString(), F_OK) != 0) {
    sweepUnnamedLedgers(folder);
  }
  return ledger.join(path, kOwnerOnly);
}

}  // namespace

bool Terms::exist() {
  return !variable(kGrantVariable).empty() || HamiVariables::arePresent(environ);
}

void Terms::foundTenantIfNeeded() {
  if (HamiVariables::arePresent(environ) && variable(kGrantVariable).empty() && !isLedgerNamed()) {
    static constinit Text<63> entry;
    entry = Text<63>::of(kTenantVariable, "=", Hex{freshRandom()});
    exportVariable(entry.cString());
  }
}

Result<> Terms::join() {
  if (const Result<> joined = joinGrants(); !joined) {
    return joined;
  }
  return HamiVariables::arePresent(environ) ? joinByVariables() : Done{};
}

Result<> Terms::joinGrants() {
  for (std::string_view paths = variable(kGrantVariable); !paths.empty();) {
    if (levelCount_ == kMaxGrants) {
      return Error(kGrantVariable, " names more than ", kMaxGrants, " grants");
    }
    const Result<Grant> grant = Grant::read(nextField(paths, ':'));
    if (!grant) {
      return Error(grant.error().message(), "; start the job again with tranche run");
    }
    Level& level = levels_[levelCount_++];
    level.grant = *grant;
    if (const Result<> joined = level.ledger.join(grant->ledger, kOwnerOnly); !joined) {
      return joined;
    }
  }
  return Done{};
}

Result<> Terms::joinByVariables() {
  const Result<HamiVariables> variables = HamiVariables::read(environ);
  if (!variables) {
    return variables.error();
  }
  variables_ = *variables;
  foundTenantIfNeeded();  // The program may have set the variables itself.
  if (!isLedgerNamed()) {
    levels_[levelCount_ - 1].obeysVariables = true;
    return Done{};
  }
  Level& level = levels_[levelCount_++];
  level.obeysVariables = true;
  const std::string_view cache = variable(kSharedCacheVariable);
  if (cache.empty()) {
    return joinUnnamedLedger(level.ledger, variable(kTenantVariable));
  }
  // Beside HAMi's file and not in it, since HAMi's own tools may read that.
  const Path path = Path::of(cache, ".tranche");
  const bool canBeMade =
      File::openOrCreate(path.cString(), kEveryone) || access(path.cString(), F_OK) == 0;
  return canBeMade ? level.ledger.join(path, kEveryone) : joinUnnamedLedger(level.ledger, cache);
}

Result<size_t> Terms::takeSeats(const CardId& id, std::optional<unsigned> index,
                                std::span<Seat, kMaxSeats> seats) {
  for (size_t i = 0; i < levelCount_; ++i) {
    Level& level = levels_[i];
    Limits limits = level.obeysVariables ? variables_->limitsOn(index) : Limits{};
    if (level.grant) {
      const Limits* granted = level.grant->limitsOn(id);
      if (granted == nullptr) {
        return Error(id.text(), " is not granted to ", Quoted{level.grant->name},
                     "; name it in --gpu");
      }
      limits = limits.tightenedBy(*granted);
    }
    const Result<LedgerCard*> page = level.ledger.card(id);
    if (!page) {
      return page.error();
    }
    seats[i] = {&level.ledger, *page, limits};
  }
  return levelCount_;
}

}  // namespace tranche
