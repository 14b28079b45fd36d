#include "limiter/memory/exports.h"

namespace tranche {

void Exports::leaveLedgers(const Piece& piece) const {
  for (size_t i = 0; i < tenants_.size(); ++i) {
    if (piece.shares[i]) {
      tenants_[i].ledger->letGo(*piece.shares[i]);
    }
  }
}

bool Exports::add(uint64_t key, uint64_t bytes) {
  const Lock lock(mutex_);
  Piece piece{.shares = {}, .madeBytes = bytes, .holds = 1};
  for (size_t i = 0; i < tenants_.size(); ++i) {
    piece.shares[i] = tenants_[i].ledger->share(*tenants_[i].page, key, bytes);
    if (!piece.shares[i]) {
      leaveLedgers(piece);
      return false;
    }
  }
  pieces_[key] = piece;
  account_.markExported(bytes);
  return true;
}

std::optional<uint64_t> Exports::hold(FunctionRef<bool(uint64_t key)> matches) {
  const Lock lock(mutex_);
  std::optional<uint64_t> found;
  Piece piece;
  for (size_t i = 0; i < tenants_.size(); ++i) {
    piece.shares[i] = tenants_[i].ledger->hold(*tenants_[i].page, [&](uint64_t key) {
      found = !found && matches(key) ? key : found;
      return found == key;
    });
  }
  if (found) {
    Piece& held = pieces_[*found];
    held.shares = piece.shares;
    ++held.holds;
  }
  return found;
}

void Exports::letGo(uint64_t key) {
  const Lock lock(mutex_);
  if (Piece* piece = pieces_.find(key); piece != nullptr && --piece->holds == 0) {
    leaveLedgers(*piece);
    account_.removeExported(piece->madeBytes);
    pieces_.take(key);
  }
}

uint64_t Exports::inherited() {
  const Lock lock(mutex_);
  uint64_t bytes = 0;
  // The innermost tenant: memory made outside it has become this process's own to pay for.
  const size_t tenant = tenants_.size() - 1;
  pieces_.forEach([&](uint64_t, const Piece& piece) {
    const std::optional<Ledger::Share>& share = piece.shares[tenant];
    bytes += share && !tenants_[tenant].ledger->isHeldByMaker(*share) ? share->bytes : 0;
  });
  return bytes;
}

}  // namespace tranche
