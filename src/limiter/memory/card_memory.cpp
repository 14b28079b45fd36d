#include "limiter/memory/card_memory.h"

#include "base/random.h"
#include "limiter/log.h"

namespace tranche {
namespace {

// A reading takes about 50 us, so this keeps their cost under 0.1%.
constexpr Nanos kFreshFor = 100ms;

}  // namespace

CardMemory::CardMemory(const CardId& id, TenantCards tenants, PendingFrees& frees)
    : id_(id),
      frees_(frees),
      isMpsClient_(tenants.back().mpsGroup != 0),
      account_(tenants),
      exports_(tenants, account_) {}

void CardMemory::attach(CUdevice device) {
  int processors = 0;
  int threads = 0;
  cuda().cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  cuda().cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
  residentThreads_ = times(processors, threads);
  device_ = device;
}

CardMemory::View CardMemory::view(uint64_t cardTotal) {
  account_.dropDeadRows();
  pools_.refreshAll();
  correctIfOlderThan(expectsRelease_ ? 0ms : kFreshFor);
  const auto [cap, used] = account_.standing();
  const uint64_t total = std::min(account_.cap(), cardTotal);
  const uint64_t room = std::min(minusOrZero(cap, used), minusOrZero(total, used));
  return {.total = total,
          .free = minusOrZero(room, headroom()),
          .used = total - room,
          .headroom = std::min(headroom(), room)};
}

/// Takes ever dearer steps until `isEnough`.
bool CardMemory::relieve(FunctionRef<bool()> isEnough) {
  account_.dropDeadRows();
  correct();
  if (isEnough()) {
    return true;
  }
  pools_.trim();
  if (isEnough()) {
    return true;
  }
  releaseIdle();
  // Two processes that reserve at the same instant can turn each other away.
  constexpr int kTries = 3;
  for (int attempt = 1; !isEnough(); ++attempt) {
    if (attempt == kTries) {
      return false;
    }
    sleepFor(Nanos(freshRandom() % Nanos(100us).count()));
    correct();
  }
  return true;
}

void CardMemory::releaseIdle() {
  if (pools_.holdAnything() || expectsRelease_) {
    frees_.await();
    pools_.trim();
    correct();
  }
}

Claim CardMemory::tryClaim(uint64_t bytes, uint64_t headroom) {
  correctIfOlderThan(kFreshFor);
  Claim claim;
  auto reserve = [&] { return static_cast<bool>(claim = Claim(account_, bytes, headroom)); };
  if (!reserve()) {
    relieve(reserve);
  }
  return claim;
}

Claim CardMemory::claim(uint64_t bytes, uint64_t headroom, std::string_view what) {
  Claim claim = tryClaim(bytes, headroom);
  if (!claim) {
    refuse(bytes, what);
  }
  return claim;
}

bool CardMemory::isTooFull(uint64_t headroom) {
  auto fits = [&] { return !account_.isOverCap(headroom); };
  return !fits() && !relieve(fits);
}

CUresult CardMemory::refuse(uint64_t bytes, std::string_view what) {
  const auto [cap, used] = account_.standing();
  account_.countRefusal();
  // Frameworks run into the cap on purpose and often, so only the first time is news.
  const bool isHopeless = used == 0;
  const Severity severity = isHopeless                   ? Severity::Error
                            : hasRefused_.exchange(true) ? Severity::Info
                                                         : Severity::Warning;
  report(severity, "out of memory on ", id_.text(), ": ", what, " needs ", inMiB(bytes), ", and ",
         inMiB(used), " of the ", inMiB(cap), " cap are in use",
         isHopeless ? "; raise the cap" : "");
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult CardMemory::take(const Opaque& opaque) {
  const uint64_t before = account_.standing().used;
  {
    const Claim claimed = claim(opaque.estimate, 0, opaque.what);
    if (!claimed) {
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (const CUresult status = opaque.call(); status != CUDA_SUCCESS) {
      return status;
    }
  }
  correct();
  const uint64_t taken = minusOrZero(account_.standing().used, before);
  if (taken == 0 || !isTooFull(0)) {
    return CUDA_SUCCESS;
  }
  opaque.undo();
  correct();
  return refuse(taken, opaque.what);
}

void CardMemory::findOwnFigure(CUcontext context) {
  if (!figure_.isFound()) {
    const InContext inContext(context);
    figure_.find(id_, account_, isMpsClient_);
  }
}

void CardMemory::correct() {
  const Nanos start = correctedAt_ = monotonicNow();
  account_.dropClosedExports();
  pools_.refreshAll();
  const std::optional<Account::Quiet> quiet = account_.quiet();
  const std::optional<uint64_t> figure = quiet ? figure_.read() : std::nullopt;
  // A pool that shrank meanwhile changes the account, which voids the reading.
  pools_.refreshAll();
  if (figure) {
    account_.correct(*quiet, *figure, exports_.inherited());
  }
  correctionTook_ = monotonicNow() - start;
}

void CardMemory::correctIfDue() {
  // NVML takes longer for each process on the card: 2 ms for eight.
  correctIfOlderThan(std::clamp<Nanos>(2000 * correctionTook_.load(), 250ms, 2s));
}

void CardMemory::correctIfOlderThan(Nanos age) {
  if (monotonicNow() - correctedAt_.load() >= age) {
    correct();
  }
}

void CardMemory::afterSynchronise() {
  if (expectsRelease_.load(std::memory_order_relaxed) && expectsRelease_.exchange(false)) {
    correct();
  } else if (pools_.holdAnything()) {
    pools_.refreshAll();
  }
}

}  // namespace tranche
