#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/file.h"
#include "base/function_ref.h"
#include "base/result.h"
#include "state/ledger_layout.h"

namespace tranche {

/// One process's row in its tenant's ledger. No method waits for another process.
///
/// The row is held by a file lock that lives as long as the mapping. So it survives a program
/// that closes every descriptor, does not pass to a forked child, and ends with exit, exec or kill.
class Ledger {
 public:
  /// A piece of exported memory that this row holds.
  struct Share {
    uint32_t index;
    uint64_t bytes;
  };

  Ledger() = default;
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  /// Takes a row, and makes the file with `mode` if it is missing.
  Result<> join(std::string_view path, mode_t mode);

  /// Finds the card's page, or starts one.
  Result<LedgerCard*> card(const CardId& id);

  /// Whether `test` holds for another card's page. It is told whether that card comes first, in an
  /// order that every tenant agrees on.
  bool anyOtherCard(const LedgerCard& card,
                    FunctionRef<bool(LedgerCard& other, bool comesFirst)> test) const;

  /// Stands for the tenant.
  uint64_t identity() const { return layout_->header.identity; }

  /// Sets what this row holds.
  void publish(LedgerCard& card, uint64_t bytes) const {
    card.bytes[row_].store(bytes, std::memory_order_release);
  }
  /// What the rest of the tenant holds: the other rows, and all exported memory.
  uint64_t usedByOthers(const LedgerCard& card) const;
  uint64_t usedByOwnRow(const LedgerCard& card) const { return card.bytes[row_]; }
  uint64_t exported(const LedgerCard& card) const;

  /// Clears the rows of processes that have gone.
  void dropDeadRows();

  /// Starts to count `bytes` as exported. Empty when there is no room to record it.
  std::optional<Share> share(const LedgerCard& card, uint64_t key, uint64_t bytes);
  /// Joins the holders of the exported memory whose key `matches`.
  std::optional<Share> hold(const LedgerCard& card, FunctionRef<bool(uint64_t key)> matches);
  void letGo(const Share& share) { letGo(share.index, row_); }
  bool isHeldByMaker(const Share& share) const;

  /// Deletes the file if no process has a row in it. Whoever is joining starts a new one.
  static bool removeIfUnused(const char* path);

 private:
  Result<bool> tryJoin(mode_t mode);
  bool takeRow(const File& file);
  void clearRow(size_t row);
  void forgetEarlierBoot();
  void letGo(size_t index, size_t row);
  File reopen() const;
  Result<> backWithStorage(const void* part, size_t bytes) const;
  size_t rowsUsed() const;
  size_t sharedHandlesUsed() const;

  Path path_;
  LedgerLayout* layout_ = nullptr;
  size_t row_ = 0;
};

}  // namespace tranche
