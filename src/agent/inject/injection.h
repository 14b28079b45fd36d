#pragma once

#include <optional>

#include "agent/devices/gpus.h"
#include "agent/inject/payload.h"
#include "agent/node/node_allocator.h"
#include "kube/json.h"

namespace tranche::agent {

/// Gets the library, the grant, the driver and the booked cards into a container. The kubelet wants
/// to be told how before anyone knows whose container it is, so the answer names files that are
/// made later.
class Injection : public Injector {
 public:
  /// Installs what containers mount, and chooses a mode. Throws if none can work.
  Injection(const Settings& settings, const Gpus& gpus);

  InjectionMode mode() const { return mode_; }

  Edits editsFor(const std::string& id) const;
  /// What gpu-manager's pods expect besides.
  Edits vcudaEdits() const;

  /// Makes the files that the tenant's edits name, whichever mode and release made those edits.
  void prepare(const Tenant& tenant, const Discovery& discovery) const override;
  void remove(const std::string& id) const override;

  /// Removes releases and drivers that neither we nor any of `edits` mount.
  void removePayloadsExceptFor(const std::vector<const Edits*>& edits) const;

 private:
  InjectionMode chooseMode(const Gpus& gpus) const;
  void makeSimulatedHost();
  void addDriver(const std::string& id, Edits& edits) const;
  void writeSpec(const std::string& id, const std::vector<Gpu>& gpus) const;
  Result<kube::Json> toolkitSpec() const;

  const Settings& settings_;
  TenantPaths paths_{settings_.folders};
  fs::path payloads_ = settings_.folders.state / "payloads";
  fs::path release_;
  std::optional<DriverFiles> driverFiles_;
  /// Empty if no container needs it.
  fs::path driver_;
  /// The folder of device nodes, as the host names it and as we see it.
  fs::path devices_;
  fs::path devicesHere_;
  std::vector<unsigned> minors_;
  InjectionMode mode_;
};

std::string_view nameOf(InjectionMode mode);

}  // namespace tranche::agent
