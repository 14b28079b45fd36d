#pragma once

#include <functional>

#include "agent/node/tenant.h"
#include "agent/settings.h"
#include "state/ledger_reading.h"
#include "util/files.h"

namespace tranche::agent {

/// Each tenant has a folder of ours on disk, and one in memory that its container can write. What
/// is in the second is never followed, mapped, or opened unless it is a plain file. Failures are
/// thrown.
class TenantFiles {
 public:
  explicit TenantFiles(const Folders& folders);

  fs::path grantFolder(const std::string& id) const { return tenants_ / id / "grant"; }
  fs::path ownFolder(const std::string& id) const { return shared_ / "tenants" / id; }
  /// Until this link is made, the container runtime cannot start the container.
  fs::path deviceLink(const std::string& id, const std::string& name) const {
    return tenants_ / id / "dev" / name;
  }

  /// Skips, with a warning, a record that cannot be read.
  std::vector<Tenant> loadAll() const;
  void save(const Tenant& tenant) const;

  /// Writes the grant, and gives the tenant a ledger and its cards' boards. Running processes keep
  /// theirs.
  void writeGrantFiles(const Tenant& tenant) const;

  /// No process of the tenant can start CUDA after this.
  void revoke(const std::string& id) const;
  void remove(const std::string& id) const;
  /// Folders that no readable record accounts for, and that have not changed for a day.
  void removeStrays(const std::function<bool(const std::string& id)>& isKnown) const;

  /// Closed if there is no plain file there.
  File openLedger(const std::string& id) const;

  /// Undoes what a tenant may have done to the boards that it shares with others.
  void mendBoards() const;

 private:
  fs::path tenants_;
  fs::path shared_;
};

}  // namespace tranche::agent
