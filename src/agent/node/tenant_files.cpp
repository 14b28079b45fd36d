#include "agent/node/tenant_files.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include "state/board.h"
#include "util/failure.h"

namespace tranche::agent {
namespace {

constexpr mode_t kEveryone = 0666;
constexpr const char* kRecord = "record.json";

void makeFileIfMissing(const fs::path& path) {
  if (const File file = File::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL, kEveryone)) {
    fchmod(file.get(), kEveryone);
  } else if (errno != EEXIST) {
    throw Failure(Error::fromErrno("cannot make ", path.string()));
  }
}

bool isSameFile(const fs::path& left, const fs::path& right) {
  struct stat first {};
  struct stat second {};
  return lstat(left.c_str(), &first) == 0 && lstat(right.c_str(), &second) == 0 &&
         first.st_ino == second.st_ino;
}

/// Anyone can make things in /dev/shm, so the folder there must prove to be ours.
void makePrivateFolder(const fs::path& path) {
  makeFolder(path);
  struct stat facts {};
  if (lstat(path.c_str(), &facts) != 0 || !S_ISDIR(facts.st_mode) || facts.st_uid != geteuid()) {
    fail(path.string(), " is a link or belongs to another user; remove it");
  }
  fs::permissions(path, fs::perms::owner_all);
}

}  // namespace

TenantFiles::TenantFiles(const Folders& folders) : TenantPaths(folders) {
  makePrivateFolder(shared());
  makeFolder(shared() / "boards");
  makeFolder(tenants());
}

std::vector<Tenant> TenantFiles::loadAll() const {
  std::vector<Tenant> loaded;
  for (const fs::path& folder : entriesOf(tenants())) {
    Result<Tenant> tenant = Tenant::parse(contentsOf(folder / kRecord));
    if (tenant && tenant->id == folder.filename()) {
      loaded.push_back(std::move(*tenant));
    } else {
      spdlog::warn("{}: {}", (folder / kRecord).string(),
                   tenant ? "the record names another tenant than its folder does"
                          : tenant.error().message());
    }
  }
  return loaded;
}

void TenantFiles::save(const Tenant& tenant) const {
  makeFolder(grantFolder(tenant.id));
  replaceFile(tenants() / tenant.id / kRecord, tenant.toText());
}

void TenantFiles::writeGrantFiles(const Tenant& tenant) const {
  const fs::path own = ownFolder(tenant.id);
  makeFolder(own);
  fs::permissions(own, fs::perms{0755});
  if (!fs::is_regular_file(fs::symlink_status(own / kLedgerName))) {
    fs::remove_all(own / kLedgerName);
    makeFileIfMissing(own / kLedgerName);
  }
  const Grant grant = tenant.grant();
  // A link and not the folder, so that a tenant reaches the boards of its own cards alone.
  for (const CardGrant& card : grant.cards()) {
    const fs::path board = Board((shared() / "boards").string(), card.id).path().view();
    makeFileIfMissing(board);
    if (!isSameFile(board, own / board.filename())) {
      fs::remove_all(own / board.filename());
      fs::create_hard_link(board, own / board.filename());
    }
  }
  makeFolder(grantFolder(tenant.id));
  replaceFile(grantFolder(tenant.id) / "grant", grant.text());
}

void TenantFiles::revoke(const std::string& id) const {
  fs::remove(grantFolder(id) / "grant");
}

void TenantFiles::remove(const std::string& id) const {
  // What a tenant left behind may be past removing, and must not keep the rest.
  std::error_code error;
  fs::remove_all(ownFolder(id), error);
  fs::remove_all(tenants() / id);
}

void TenantFiles::removeStrays(const std::function<bool(const std::string&)>& isKnown) const {
  const auto yesterday = fs::file_time_type::clock::now() - std::chrono::hours(24);
  for (const fs::path& folder : entriesOf(tenants())) {
    const std::string id = folder.filename();
    if (!isKnown(id) && fs::last_write_time(folder) < yesterday && !hasLiveRows(openLedger(id))) {
      remove(id);
    }
  }
  for (const fs::path& folder : entriesOf(shared() / "tenants")) {
    if (!fs::exists(tenants() / folder.filename())) {
      remove(folder.filename());
    }
  }
}

void TenantFiles::mendBoards() const {
  constexpr uintmax_t kWhole = kMaxEntries * sizeof(BoardEntry);
  for (const fs::path& board : entriesOf(shared() / "boards")) {
    if (fs::status(board).permissions() != fs::perms{kEveryone}) {
      fs::permissions(board, fs::perms{kEveryone});
    }
    if (fs::file_size(board) > kWhole) {
      fs::resize_file(board, kWhole);
    }
  }
}

}  // namespace tranche::agent
