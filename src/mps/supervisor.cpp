#include "mps/supervisor.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>

#include "state/units.h"
#include "util/columns.h"
#include "util/failure.h"
#include "util/lists.h"

namespace tranche::mps {
namespace {

constexpr Nanos kInspectionInterval = 1s;
constexpr int kMostSilences = 3;

std::atomic<bool> hasStopSignal{false};

}  // namespace

void catchStopSignals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  for (const int signal : {SIGTERM, SIGINT}) {
    std::signal(signal, [](int /*signal*/) { hasStopSignal = true; });
  }
}

bool isToldToStop() {
  return hasStopSignal;
}

Supervisor::Supervisor(Setup setup) : setup_(std::move(setup)) {
  setup_.folder.make();
  lock_ = File::openOrCreate(setup_.folder.lock().c_str(), 0644);
  if (!lock_) {
    throw Failure(Error::fromErrno("cannot open ", Quoted{setup_.folder.lock().native()}));
  }
}

bool Supervisor::tryStart() {
  if (!lock_.tryLock(Folder::kSupervised)) {
    return false;
  }
  startDaemon();
  return lock_.tryLock(Folder::kServed);
}

void Supervisor::startDaemon() {
  const Folder& folder = setup_.folder;
  const bool isForAll = setup_.users == Control::Users::All;
  if (orFail(setup_.control.startDaemon(setup_.card, folder.logs(), setup_.users),
             "cannot start MPS",
             isForAll ? " for all users, as drivers can from 570 on: " : ": ")) {
    // A daemon for one user would keep the clients of any other waiting for ever.
    fs::permissions(folder.pipes(), isForAll ? fs::perms{0755} : fs::perms::owner_all);
    fs::permissions(folder.endings(), isForAll ? fs::perms{01733} : fs::perms::owner_all);
    isForAll ? replaceFile(folder.multiUserMark(), "")
             : static_cast<void>(fs::remove(folder.multiUserMark()));
  }
  fs::remove(folder.obstacle());
}

void Supervisor::tend() {
  if (monotonicNow() - inspectedAt_ >= kInspectionInterval) {
    inspect();
    trimLogs();
    inspectedAt_ = monotonicNow();
  }
  endClients();
}

void Supervisor::inspect() {
  const Result<std::vector<Server>> servers = setup_.control.servers();
  if (!servers) {
    if (Control::meansNoDaemon(servers.error())) {
      noteFault("the MPS daemon ended");
      clients_.clear();
      startDaemon();
    } else {
      noteSilence(servers.error().message());
    }
    return;
  }
  if (std::exchange(silences_, 0) >= kMostSilences) {
    fs::remove(setup_.folder.obstacle());
    lock_.tryLock(Folder::kServed);
  }
  if (const auto lost = std::ranges::find_if(
          clients_,
          [&](const auto& client) {
            return std::ranges::count(*servers, client.second.server, &Server::pid) == 0;
          });
      lost != clients_.end()) {
    noteFault("the MPS server ended", lost->second.server);
  }
  std::map<pid_t, Client> present;
  std::set<pid_t> faulty;
  for (const Server& server : *servers) {
    for (const pid_t pid : server.clients) {
      if (!clients_.contains(pid)) {
        clients_[pid] = {server.pid, asciiOnly(setup_.tenantOf(pid))};
      }
      if (!server.hasFault) {
        present.insert(*clients_.find(pid));
      }
    }
    if (server.hasFault) {
      if (!faultyServers_.contains(server.pid)) {
        noteFault("a client's fault broke the MPS server", server.pid);
      }
      faulty.insert(server.pid);
      // It would take no new client for as long as any of these lives. The daemon starts another.
      setup_.control.shutDown(server);
    }
  }
  clients_ = std::move(present);
  faultyServers_ = std::move(faulty);
}

/// It is not killed, since its clients may well be at work, and its PID file is open to all.
void Supervisor::noteSilence(std::string_view cause) {
  if (++silences_ == kMostSilences) {
    replaceFile(setup_.folder.obstacle(), fmt::format("the MPS daemon does not answer: {}", cause));
    lock_.unlock(Folder::kServed);
    noteFault("the MPS daemon stopped answering");
  }
}

/// Those that have ended since the last inspection are named too, since the fault may be why.
void Supervisor::noteFault(const std::string& cause, std::optional<pid_t> server) {
  Fault fault{std::time(nullptr), cause, {}};
  for (const auto& [pid, client] : clients_) {
    const std::string name = client.tenant.empty() ? fmt::format("PID {}", pid) : client.tenant;
    if (client.server == server.value_or(client.server) && !contains(fault.tenants, name)) {
      fault.tenants.push_back(name);
    }
  }
  setup_.folder.record(fault);
  fmt::print(stderr, "tranche: card {}: {}\n", setup_.card, fault.text());
}

/// MPS lets none but root terminate a client of root's server, so users ask for it here.
void Supervisor::endClients() const {
  std::map<fs::path, uid_t> requests;
  for (const fs::path& path : entriesOf(setup_.folder.endings())) {
    if (const auto owner = path.has_extension() ? std::nullopt : ownerOf(path.c_str(), S_IFREG)) {
      requests[path] = *owner;
    }
  }
  if (requests.empty()) {
    return;
  }
  const Result<> ended = setup_.control.terminateClients([&](pid_t pid) {
    const std::string tenant = setup_.tenantOf(pid);
    return std::ranges::any_of(requests, [&](const auto& request) {
      const auto& [path, owner] = request;
      return (path.filename() == std::to_string(pid) || path.filename() == tenant) &&
             (owner == geteuid() ||
              owner == ownerOf(fmt::format("/proc/{}", pid).c_str(), S_IFDIR));
    });
  });
  if (!ended) {
    fmt::print(stderr, "tranche: card {}: {}\n", setup_.card, ended.error().message());
  }
  for (const auto& [path, owner] : requests) {
    if (ended || rename(path.c_str(), (path.native() + Folder::kRefused).c_str()) != 0) {
      unlink(path.c_str());
    }
  }
}

/// They are in memory, and each inspection adds to them.
void Supervisor::trimLogs() const {
  for (const fs::path& path : entriesOf(setup_.folder.logs())) {
    if (const File log = openRegular(path); log.facts().value_or(FileFacts{}).size > kMiB) {
      File::reopen(log.get(), O_WRONLY | O_TRUNC);
    }
  }
}

bool Supervisor::retireUnless(const std::function<bool()>& isNeeded) {
  inspect();
  lock_.unlock(Folder::kServed);
  if (hasClients() || isNeeded()) {
    if (silences_ < kMostSilences) {
      lock_.tryLock(Folder::kServed);
    }
    return false;
  }
  setup_.control.quit();
  // A job that meets the next supervisor starting must not take this for its word.
  fs::remove(setup_.folder.obstacle());
  return true;
}

void Supervisor::stop() {
  inspect();
  lock_.unlock(Folder::kServed);
  if (hasClients()) {
    noteFault("MPS was stopped");
    static_cast<void>(setup_.control.terminateClients([](pid_t /*client*/) { return true; }));
  }
  setup_.control.quit();
}

}  // namespace tranche::mps
