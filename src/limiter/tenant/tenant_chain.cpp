#include "limiter/tenant/tenant_chain.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/environment.h"
#include "base/random.h"
#include "state/folder.h"

namespace tranche {
namespace {

constexpr std::string_view kTenantVariable = "TRANCHE_TENANT";
constexpr std::string_view kUnnamedPrefix = "env-";
constexpr mode_t kOwnerOnly = 0600;

/// Those who name one cache file share a budget whichever user they are, as under HAMi. But in a
/// folder like /tmp there are strangers too.
mode_t modeBeside(std::string_view cache) {
  const Path folder = Path::of(std::string_view(cache.data(), cache.rfind('/') + 1), ".");
  const auto facts = File::open(folder.cString(), O_PATH).facts();
  return facts && (facts->mode & S_ISVTX) == 0 ? 0666 : kOwnerOnly;
}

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

bool TenantChain::exist() {
  const bool hasGrant = !forEachOwnGrant([](std::string_view) -> Result<> { return Error(); });
  return hasGrant || HamiVariables::arePresent(environ);
}

void TenantChain::foundTenantIfNeeded() {
  if (HamiVariables::arePresent(environ) && variable(kGrantVariable).empty() && !isLedgerNamed()) {
    static constinit Text<63> entry;
    entry = Text<63>::of(kTenantVariable, "=", Hex{freshRandom()});
    exportVariable(entry.cString());
  }
}

Result<> TenantChain::join() {
  const Result<HamiVariables> variables = HamiVariables::read(environ);
  if (!variables) {
    return variables.error();
  }
  variables_ = *variables;
  Result<> joined = forEachOwnGrant([&](std::string_view path) { return joinGrant(path); });
  if (joined && HamiVariables::arePresent(environ)) {
    joined = joinByVariables();
  }
  if (!joined) {
    return joined;
  }
  const std::optional<Grant>& outermost = levels_[0].grant;
  boardFolder_ = outermost && !outermost->boards.empty() ? outermost->boards : stateFolder();
  if (name_.empty()) {
    name_.add(Text<40>::of(program_invocation_short_name), "-",
              Hex{levels_[0].ledger.identity() >> 4U, 4});
  }
  return Done{};
}

Result<> TenantChain::joinGrant(std::string_view path) {
  if (levelCount_ == kMaxGrants) {
    return Error(kGrantVariable, " names more than ", kMaxGrants, " grants");
  }
  const bool isAgents = path == kAgentGrant;
  const Result<Grant> grant = Grant::read(path);
  if (!grant) {
    return Error(grant.error().message(), isAgents ? "; start the container again"
                                                   : "; start the job again with tranche run");
  }
  if (isAgents) {
    hasAgent_ = true;
    visibility_.emplace(*grant);
  }
  name_ = grant->name;
  Level& level = levels_[levelCount_++];
  level.grantPath = Path::of(path);
  level.grant = *grant;
  return level.ledger.join(grant->ledger, kOwnerOnly);
}

Result<> TenantChain::joinByVariables() {
  if (levelCount_ > 0 && variable(kSharedCacheVariable).empty() &&
      (hasAgent_ || !isLedgerNamed())) {
    levels_[levelCount_ - 1].obeysVariables = true;
    return Done{};
  }
  foundTenantIfNeeded();  // The program may have set the variables itself.
  Level& level = levels_[levelCount_++];
  level.obeysVariables = true;
  const std::string_view cache = variable(kSharedCacheVariable);
  if (cache.empty()) {
    return joinUnnamedLedger(level.ledger, variable(kTenantVariable));
  }
  // Beside HAMi's file and not in it, since HAMi's own tools may read that.
  const Path path = Path::of(cache, ".tranche");
  const mode_t mode = modeBeside(cache);
  const bool canBeMade =
      File::openOrCreate(path.cString(), mode) || access(path.cString(), F_OK) == 0;
  return canBeMade ? level.ledger.join(path, mode) : joinUnnamedLedger(level.ledger, cache);
}

std::optional<Limits> TenantChain::limitsOf(const Level& level, const CardId& id,
                                            std::optional<unsigned> index) const {
  const auto amounts =
      level.obeysVariables ? variables_.amountsOn(index) : HamiVariables::Amounts{};
  if (!level.grant) {
    return variables_.limits(amounts, hasAgent_);
  }
  const Limits* granted = level.grant->limitsOn(id);
  return granted == nullptr ? std::nullopt
                            : std::optional(variables_.tighten(*granted, amounts, hasAgent_));
}

Result<std::span<TenantCard>> TenantChain::joinCard(const CardId& id,
                                                    std::optional<unsigned> index) {
  const Lock lock(mutex_);
  for (const Level& level : std::span(levels_).first(levelCount_)) {
    if (!limitsOf(level, id, index)) {
      return Error(id.text(), " is not granted to ", Quoted{level.grant->name},
                   "; name it in --gpu");
    }
  }
  const auto tenants =
      std::span(makeImmortal<std::array<TenantCard, kMaxNesting>>()).first(levelCount_);
  for (size_t i = 0; i < levelCount_; ++i) {
    const Result<LedgerCard*> page = levels_[i].ledger.card(id);
    if (!page) {
      return page.error();
    }
    tenants[i].ledger = &levels_[i].ledger;
    tenants[i].page = *page;
    tenants[i].isAgents = hasAgent_ && i == 0;
    tenants[i].setLimits(*limitsOf(levels_[i], id, index));
  }
  return tenants;
}

void TenantChain::refresh(const CardId& id, std::optional<unsigned> index,
                          FunctionRef<void(size_t, const Limits&)> receive) {
  const KeepErrno keep;
  const Lock lock(mutex_);
  const Nanos now = monotonicNow();
  const bool isStale = now - readAt_ >= kRefreshInterval / 2;
  readAt_ = isStale ? now : readAt_;
  for (size_t i = 0; i < levelCount_; ++i) {
    Level& level = levels_[i];
    if (isStale && level.grant) {
      const Result<Grant> grant = Grant::read(level.grantPath);
      level.grant = grant ? *grant : *level.grant;
    }
    if (const std::optional<Limits> limits = limitsOf(level, id, index)) {
      receive(i, *limits);
    }
  }
}

}  // namespace tranche
