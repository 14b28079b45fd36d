#include "agent/node/tenant_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "state/board.h"
#include "state/ledger_layout.h"
#include "util/failure.h"

namespace tranche::agent {
namespace {

constexpr mode_t kEveryone = 0666;
constexpr const char* kRecord = "record.json";
constexpr uint64_t kBoardBytes = kMaxEntries * sizeof(BoardEntry);

std::set<fs::path> boardsOf(const CardId& card, const fs::path& folder) {
  return {Board(folder.native(), card).path().view(),
          SwapBoard(folder.native(), card).path().view()};
}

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

/// Takes the pages that the library needs, so that nobody can take them before the container
/// starts.
void reserveLedger(const fs::path& path, size_t cards) {
  const File ledger = TenantPaths::openPlainFile(path, O_RDWR);
  const auto needed = static_cast<off_t>(sizeof(LedgerHeader) + cards * sizeof(LedgerCard));
  if (ledger && fallocate(ledger.get(), FALLOC_FL_KEEP_SIZE, 0, needed) != 0 && errno == ENOSPC) {
    throw Failure(Error::fromErrno("cannot make ", path.string()));
  }
}

/// Whether it is longer, or has pages set aside past its end.
bool isTooLarge(const struct stat& facts, uint64_t bytes) {
  // The file system may use huge pages.
  constexpr uint64_t kSlack = 2 * kMiB;
  return std::cmp_greater(facts.st_size, bytes) ||
         std::cmp_greater(facts.st_blocks * S_BLKSIZE, bytes + kSlack);
}

/// Returns whether it was too large.
bool cutBack(const fs::path& path, uint64_t bytes) {
  struct stat facts {};
  if (lstat(path.c_str(), &facts) != 0 || !isTooLarge(facts, bytes)) {
    return false;
  }
  const File file = TenantPaths::openPlainFile(path, O_RDWR);
  return file && ftruncate(file.get(), std::min(facts.st_size, static_cast<off_t>(bytes))) == 0;
}

/// How large the library makes this file of a tenant's folder, if it uses one of that name.
std::optional<uint64_t> bytesAllowed(std::string_view name, const Owner& owner) {
  if (name == kLedgerName) {
    return sizeof(LedgerLayout);
  }
  const bool isBoard =
      std::ranges::any_of(owner.booking, [&](const placement::CardBooking& onCard) {
        const CardId card = CardId::parse(onCard.uuid).value_or(CardId{});
        return std::ranges::any_of(boardsOf(card, ""),
                                   [&](const fs::path& board) { return board.filename() == name; });
      });
  return isBoard ? std::optional(kBoardBytes) : std::nullopt;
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
  makeSharedFolders();
  makeFolder(tenants());
}

void TenantFiles::makeSharedFolders() const {
  makePrivateFolder(shared());
  makeFolder(boards());
  makeFolder(shared() / "tenants");
}

/// If the board was removed, running tenants still have it, and new ones must meet them on it.
fs::path TenantFiles::boardNamed(const fs::path& name) const {
  fs::path board = boards() / name;
  for (const fs::path& own :
       fs::exists(board) ? std::vector<fs::path>() : entriesOf(shared() / "tenants")) {
    const File seen = openPlainFile(own / board.filename(), O_RDONLY);
    if (seen &&
        linkat(AT_FDCWD, nameOf(seen).c_str(), AT_FDCWD, board.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      break;
    }
  }
  makeFileIfMissing(board);
  return board;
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
  makeSharedFolders();
  const fs::path own = ownFolder(tenant.id);
  makeFolder(own);
  fs::permissions(own, fs::perms{0755});
  if (!fs::is_regular_file(fs::symlink_status(own / kLedgerName))) {
    fs::remove_all(own / kLedgerName);
    makeFileIfMissing(own / kLedgerName);
  }
  const Grant grant = tenant.grant();
  reserveLedger(own / kLedgerName, grant.cards().size());
  // A link and not the folder, so that a tenant reaches the boards of its own cards alone.
  for (const CardGrant& card : grant.cards()) {
    for (const fs::path& link : boardsOf(card.id, own)) {
      if (const fs::path board = boardNamed(link.filename()); !isSameFile(board, link)) {
        fs::remove_all(link);
        fs::create_hard_link(board, link);
      }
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

std::vector<std::string> TenantFiles::mendBoards() const {
  makeSharedFolders();
  std::vector<std::string> grown;
  for (const fs::path& board : entriesOf(boards())) {
    if (fs::status(board).permissions() != fs::perms{kEveryone}) {
      fs::permissions(board, fs::perms{kEveryone});
    }
    if (cutBack(board, kBoardBytes)) {
      grown.push_back(board.filename());
    }
  }
  return grown;
}

/// It runs for every tenant at each audit, so a tidy folder costs one call with a whole path.
bool TenantFiles::trim(const std::string& id, const Owner& owner) const {
  const fs::path own = ownFolder(id);
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(own.c_str()), closedir);
  const int descriptor = folder ? dirfd(folder.get()) : -1;
  if (descriptor < 0) {
    return false;
  }
  std::vector<fs::path> strays;
  bool hasLedgerGrown = false;
  while (const dirent* entry = readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") {
      continue;
    }
    const std::optional<uint64_t> bytes = bytesAllowed(name, owner);
    struct stat facts {};
    if (!bytes || fstatat(descriptor, entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(facts.st_mode)) {
      strays.push_back(own / name);
    } else if (isTooLarge(facts, *bytes)) {
      // Any tenant of the card may have written to a board.
      hasLedgerGrown |= cutBack(own / name, *bytes) && name == kLedgerName;
    }
  }
  for (const fs::path& stray : strays) {
    std::error_code error;
    fs::remove_all(stray, error);
  }
  return hasLedgerGrown || !strays.empty();
}

bool TenantFiles::isShortOfRoom() const {
  struct statvfs room {};
  return statvfs(shared().c_str(), &room) == 0 &&
         ((room.f_blocks > 0 && room.f_bavail * room.f_frsize < 4 * sizeof(LedgerLayout)) ||
          (room.f_files > 0 && room.f_favail < kMaxCards));
}

}  // namespace tranche::agent
