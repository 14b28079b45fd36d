#include "limiter/memory/nvml_usage.h"

#include <span>

#include "base/random.h"
#include "limiter/call.h"
#include "limiter/log.h"
#include "limiter/memory/blocks.h"

namespace tranche {
namespace {

/// Empty unless exactly one row has that PID and a figure.
std::optional<uint64_t> figureOf(unsigned pid, std::span<const nvmlProcessInfo_t> rows) {
  if (std::ranges::count(rows, pid, &nvmlProcessInfo_t::pid) != 1) {
    return std::nullopt;
  }
  const uint64_t figure = std::ranges::find(rows, pid, &nvmlProcessInfo_t::pid)->usedGpuMemory;
  return figure < kBeyondAnyCard ? std::optional(figure) : std::nullopt;
}

}  // namespace

nvmlDevice_t openCard(const NvmlTable& nvml, const CardId& id) {
  nvmlDevice_t device = nullptr;
  const bool isFound =
      nvml.nvmlDeviceGetHandleByUUID(id.text().cString(), &device) == NVML_SUCCESS ||
      nvml.nvmlDeviceGetHandleByUUID(id.instanceText().cString(), &device) == NVML_SUCCESS;
  return isFound ? device : nullptr;
}

bool NvmlUsage::list(Rows& rows) const {
  constexpr unsigned kMostRows = 1U << 16U;
  for (unsigned room = 128; room <= kMostRows; room *= 8) {
    rows.resize(room);
    unsigned count = room;
    const nvmlReturn_t status = (nvml_->*listing_)(device_, &count, rows.begin());
    if (status != NVML_ERROR_INSUFFICIENT_SIZE) {
      rows.resize(std::min(count, room));
      return status == NVML_SUCCESS;
    }
  }
  return false;
}

/// Drops the candidates that do not rise by `bytes` and fall again.
bool NvmlUsage::follow(uint64_t bytes, Account& account, Rows& candidates) const {
  const Claim claim(account, bytes, 0);
  CUdeviceptr address = 0;
  if (!claim || cuda().cuMemAlloc_v2(&address, bytes) != CUDA_SUCCESS) {
    return false;
  }
  Rows raised;
  Rows lowered;
  const bool wasListed = list(raised);
  cuda().cuMemFree_v2(address);
  if (!wasListed || !list(lowered)) {
    return false;
  }
  candidates.eraseIf([&](const nvmlProcessInfo_t& row) {
    return figureOf(row.pid, raised) != row.usedGpuMemory + bytes ||
           figureOf(row.pid, lowered) != row.usedGpuMemory;
  });
  return true;
}

bool NvmlUsage::search(Listing listing, Account& account) {
  constexpr int kMostMoves = 10;
  constexpr uint64_t kLargestMove = 16;
  listing_ = listing;
  Dice dice(freshRandom());
  Rows candidates;
  int movesFollowed = 0;
  for (int move = 0; move < kMostMoves; ++move) {
    // Another of our threads may have spoiled the last move.
    if (candidates.empty()) {
      movesFollowed = 0;
      if (!list(candidates) || candidates.empty()) {
        return false;
      }
    }
    const uint64_t blocks = std::clamp<uint64_t>(account.room() / kBlock, 1, kLargestMove);
    if (!follow(dice.between(1, blocks) * kBlock, account, candidates)) {
      return false;
    }
    // If our row is hidden a stranger's may follow by chance, but hardly twice or under our PID.
    ++movesFollowed;
    if (candidates.size() == 1 &&
        (movesFollowed >= 2 || candidates[0].pid == static_cast<unsigned>(getpid()))) {
      pid_ = candidates[0].pid;
      return true;
    }
  }
  return false;
}

void NvmlUsage::find(const CardId& id, Account& account, bool isMpsClient) {
  if (State expected = State::Unknown;
      !state_.compare_exchange_strong(expected, State::Searching)) {
    return;
  }
  nvml_ = nvml_ == nullptr ? startNvml() : nvml_;
  device_ = nvml_ == nullptr ? nullptr : openCard(*nvml_, id);
  const bool isFound =
      device_ != nullptr && ((isMpsClient && search(&NvmlTable::listMpsClients, account)) ||
                             search(&NvmlTable::listProcesses, account));
  if (!isFound) {
    report(Severity::Info, "NVML gives no figure for this process; the cap rests on estimates");
  }
  state_ = isFound ? State::Found : State::Unknown;
}

std::optional<uint64_t> NvmlUsage::read() const {
  Rows rows;
  return isFound() && list(rows) ? figureOf(pid_, rows) : std::nullopt;
}

}  // namespace tranche
