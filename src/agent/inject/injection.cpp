#include "agent/inject/injection.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "agent/inject/cdi.h"
#include "agent/inject/runtime_config.h"
#include "base/environment.h"
#include "sim/settings.h"
#include "util/failure.h"
#include "util/installation.h"
#include "util/lists.h"

namespace tranche::agent {
namespace {

constexpr const char* kVisibleDevices = "NVIDIA_VISIBLE_DEVICES";
constexpr const char* kDriverInContainer = "/usr/local/nvidia";
constexpr const char* kGate = "tranche";
constexpr std::array kSharedNodes{"nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"};

std::string nodeOf(unsigned minor) {
  return fmt::format("nvidia{}", minor);
}

/// A driver in a container has device nodes of its own.
fs::path deviceFolderOf(const Settings& settings) {
  const fs::path own = settings.driverRoot / "dev";
  return fs::exists(settings.mounted(own) / kSharedNodes.front()) ? own : "/dev";
}

fs::path specPath(const Folders& folders, const std::string& id) {
  return folders.cdi / fmt::format("tranche-{}.json", id);
}

}  // namespace

std::string_view nameOf(InjectionMode mode) {
  return std::array{"auto", "cdi", "envvar", "direct"}[static_cast<size_t>(mode)];
}

Injection::Injection(const Settings& settings, const Gpus& gpus)
    : settings_(settings),
      release_(installRelease(payloads_, libraryFolder() / kLimiterName,
                              ownPath().parent_path() / "tranche")),
      driverFiles_(settings.simulates ? simulatedDriverFiles(libraryFolder() / kSimulatorFolder)
                                      : findDriverFiles(settings.mounted(settings.driverRoot),
                                                        gpus.driverVersion())),
      devices_(deviceFolderOf(settings)),
      devicesHere_(settings.mounted(devices_)),
      minors_(gpus.minors()),
      mode_(chooseMode(gpus)) {
  if (settings.simulates) {
    makeSimulatedHost();
  }
  if (mode_ == InjectionMode::Direct || settings.offersVcuda) {
    if (!driverFiles_) {
      fail("libcuda.so.", gpus.driverVersion(), " is not under ", settings.driverRoot.string(),
           kDriverRootAdvice);
    }
    driver_ = installDriver(payloads_, *driverFiles_);
  }
  if (mode_ == InjectionMode::Direct && !fs::exists(devicesHere_ / "nvidia-uvm")) {
    fail((devices_ / "nvidia-uvm").string(),
         " is missing; run nvidia-modprobe -u -c 0 on the host");
  }
}

InjectionMode Injection::chooseMode(const Gpus& gpus) const {
  if (settings_.injection == InjectionMode::Direct) {
    return InjectionMode::Direct;
  }
  Result<kube::Json> spec = toolkitSpec();
  if (spec) {
    spec = specFor(*spec, "trial", gpus.discover().gpus);
  }
  std::string obstacle(spec ? "" : spec.error().message());
  if (obstacle.empty() && settings_.injection != InjectionMode::Envvar) {
    // A runtime that will not say, such as CRI-O, is taken at the administrator's word.
    const Result<std::string> config = runtimeConfig(settings_.runtimeSocket);
    if (settings_.injection == InjectionMode::Auto || (config && !config->empty())) {
      obstacle =
          config ? whyCdiIsIgnored(*config, settings_.folders.cdi) : config.error().message();
    }
  }
  if (obstacle.empty()) {
    return settings_.injection == InjectionMode::Auto ? InjectionMode::Cdi : settings_.injection;
  }
  if (settings_.injection != InjectionMode::Auto) {
    fail("--injection ", nameOf(settings_.injection), " cannot work: ", obstacle);
  }
  spdlog::info("not using CDI: {}", obstacle);
  return InjectionMode::Direct;
}

/// Device nodes with no driver behind them, so that which ones a container gets can be seen.
void Injection::makeSimulatedHost() {
  constexpr unsigned kUnassignedMajor = 240;
  devices_ = devicesHere_ = settings_.folders.state / "simulated";
  makeFolder(devices_);
  const auto make = [&](const std::string& name, unsigned minor) {
    const fs::path path = devices_ / name;
    if (mknod(path.c_str(), S_IFCHR, makedev(kUnassignedMajor, minor)) != 0 && errno != EEXIST) {
      throw Failure(Error::fromErrno("cannot make ", path.string()));
    }
    fs::permissions(path, fs::perms{0666});
  };
  for (const unsigned minor : minors_) {
    make(nodeOf(minor), minor);
  }
  make("nvidiactl", 255);
  make("nvidia-uvm", 254);
}

Edits Injection::editsFor(const std::string& id) const {
  Edits edits;
  edits.variables = {{std::string(kIdVariable), id}, {kVisibleDevices, "void"}};
  if (!settings_.device.node.logLevel.empty()) {
    edits.variables["LIBCUDA_LOG_LEVEL"] = settings_.device.node.logLevel;
  }
  edits.mounts = {{std::string(kLibraryInContainer), release_ / kLimiterName},
                  {"/usr/local/bin/tranche", release_ / "tranche"},
                  {"/etc/ld.so.preload", release_ / "ld.so.preload"},
                  {std::string(kAgentFolder), paths_.grantFolder(id)},
                  {std::string(kOwnFolder), paths_.ownFolder(id), false}};
  edits.devices = {{fmt::format("/dev/{}", kGate), paths_.deviceLink(id, kGate)}};
  const std::string cdiName = fmt::format("{}={}", kCdiKind, id);
  if (mode_ == InjectionMode::Direct) {
    addDriver(id, edits);
  } else if (mode_ == InjectionMode::Cdi) {
    edits.cdiName = cdiName;
  } else {
    // NVIDIA's runtime takes a qualified name here to mean a CDI device.
    edits.variables[kVisibleDevices] = cdiName;
  }
  if (settings_.simulates) {
    edits.mounts.push_back(
        {std::string(sim::kSharedFolder), settings_.folders.shared / "simulated", false});
    for (const char* name : {"TRANCHE_SIM_CARDS", "TRANCHE_SIM_MODEL", "TRANCHE_SIM_PIDS"}) {
      if (!variable(name).empty()) {
        edits.variables[name] = variable(name);
      }
    }
  }
  return edits;
}

void Injection::addDriver(const std::string& id, Edits& edits) const {
  edits.mounts.push_back({kDriverInContainer, driver_});
  // The loader looks in one of these on any distribution, with no variable and no cache.
  for (const fs::path folder : {"/usr/lib", "/usr/lib64"}) {
    for (const DriverFiles::Library& library : driverFiles_->libraries) {
      const std::string& soname = library.names.front();
      edits.mounts.push_back({folder / soname, driver_ / "lib64" / soname});
    }
    edits.mounts.push_back({folder / "libcuda.so", driver_ / "lib64/libcuda.so.1"});
  }
  for (const fs::path& program : driverFiles_->programs) {
    edits.mounts.push_back({"/usr/bin" / program.filename(), driver_ / "bin" / program.filename()});
  }
  for (const std::string name : kSharedNodes) {
    if (fs::exists(devicesHere_ / name)) {
      edits.devices.push_back({"/dev/" + name, devices_ / name, false});
    }
  }
  // The driver knows a card by its node's name, so every name is listed. Most will be /dev/null.
  for (const unsigned minor : minors_) {
    edits.devices.push_back({"/dev/" + nodeOf(minor), paths_.deviceLink(id, nodeOf(minor)), false});
  }
}

Edits Injection::vcudaEdits() const {
  Edits edits;
  edits.mounts = {{kDriverInContainer, driver_}};
  edits.variables = {{"LD_LIBRARY_PATH", fmt::format("{}/lib64", kDriverInContainer)}};
  return edits;
}

void Injection::prepare(const Tenant& tenant, const Discovery& discovery) const {
  // The runtime would mount an empty folder in place of a missing file, and nothing would be
  // limited.
  for (const Edits::Path& mount : tenant.edits.mounts) {
    if (mount.onHost.starts_with(payloads_.string()) && mount.inContainer != kDriverInContainer &&
        !fs::is_regular_file(mount.onHost)) {
      fail(mount.onHost, " is gone; recreate the pod");
    }
  }
  std::vector<Gpu> gpus;
  for (const placement::CardBooking& onCard : tenant.owner->booking) {
    const Gpu* gpu = discovery.find(onCard.uuid);
    if (gpu == nullptr) {
      fail("card ", onCard.uuid, " is no longer offered by this node; recreate the pod");
    }
    gpus.push_back(*gpu);
  }
  const auto visible = tenant.edits.variables.find(kVisibleDevices);
  if (!tenant.edits.cdiName.empty() ||
      (visible != tenant.edits.variables.end() && visible->second.starts_with(kCdiKind))) {
    writeSpec(tenant.id, gpus);
  }
  const fs::path gate = paths_.deviceLink(tenant.id, kGate);
  makeFolder(gate.parent_path());
  for (const Edits::Path& device : tenant.edits.devices) {
    const fs::path link = device.onHost;
    if (link.parent_path() == gate.parent_path() && link != gate) {
      const bool isBooked = std::ranges::any_of(
          gpus, [&](const Gpu& gpu) { return link.filename() == nodeOf(gpu.minor); });
      replaceLink(link, isBooked ? devices_ / link.filename() : "/dev/null");
    }
  }
  replaceLink(gate, "/dev/null");
}

/// The toolkit's spec is read each time, since it changes with the driver.
void Injection::writeSpec(const std::string& id, const std::vector<Gpu>& gpus) const {
  const std::string text = kube::toText(orFail(specFor(orFail(toolkitSpec()), id, gpus)));
  makeFolder(settings_.folders.cdi);
  if (contentsOf(specPath(settings_.folders, id)) != text) {
    replaceFile(specPath(settings_.folders, id), text);
  }
}

Result<kube::Json> Injection::toolkitSpec() const {
  return readToolkitSpec(std::array{settings_.folders.cdi, settings_.folders.toolkitCdi});
}

void Injection::remove(const std::string& id) const {
  fs::remove(specPath(settings_.folders, id));
}

void Injection::removePayloadsExceptFor(const std::vector<const Edits*>& edits) const {
  std::set<std::string> inUse{release_.filename(), driver_.filename()};
  for (const Edits* each : edits) {
    for (const Edits::Path& mount : each->mounts) {
      if (std::string_view rest = mount.onHost; consume(rest, payloads_.string() + "/")) {
        inUse.emplace(nextField(rest, '/'));
      }
    }
  }
  removePayloadsExcept(payloads_, inUse);
}

}  // namespace tranche::agent
