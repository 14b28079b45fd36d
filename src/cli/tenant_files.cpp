#include "cli/tenant_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <fstream>
#include <sstream>

#include "base/file.h"
#include "base/random.h"
#include "cli/failure.h"
#include "state/folder.h"
#include "state/ledger.h"

namespace tranche::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGrantSuffix = ".grant";
constexpr std::string_view kLedgerSuffix = ".ledger";
constexpr std::string_view kLinkSuffix = ".lib";

fs::path withSuffix(fs::path stem, std::string_view suffix) {
  return stem += suffix;
}

std::string runPrefix() {
  return fmt::format("{}run-", ownFilePrefix().view());
}

std::string contentsOf(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

std::string pidNamespace() {
  struct stat status {};
  stat("/proc/self/ns/pid", &status);
  return std::to_string(status.st_ino);
}

/// Names a process in a way that a later one with its PID does not share. Empty if it has ended.
std::string identityOf(std::string_view pid) {
  const std::string status = contentsOf(fs::path("/proc") / pid / "stat");
  const size_t nameEnd = status.rfind(") ");
  if (nameEnd == std::string::npos || status[nameEnd + 2] == 'Z') {
    return "";
  }
  constexpr int kFieldsBeforeStartTime = 19;
  std::string_view fields = std::string_view(status).substr(nameEnd + 2);
  for (int field = 0; field < kFieldsBeforeStartTime; ++field) {
    nextField(fields, ' ');
  }
  return fmt::format("{} {} {}", pidNamespace(), pid, nextField(fields, ' '));
}

bool mayBeRunning(std::string_view launcher) {
  std::string_view fields = launcher;
  const bool canSee = nextField(fields, ' ') == pidNamespace();
  return !canSee || identityOf(nextField(fields, ' ')) == launcher;
}

/// The grants that any process which we can see has in its environment.
std::string inheritedGrants() {
  std::string grants;
  forEachFileIn("/proc", [&](std::string_view pid) {
    const std::string entries =
        parseNumber(pid) ? contentsOf(fs::path("/proc") / pid / "environ") : "";
    for (std::string_view rest = entries; !rest.empty();) {
      const std::string_view entry = nextField(rest, '\0');
      grants += entry.starts_with(kGrantVariable) ? entry : "";
    }
  });
  return grants;
}

}  // namespace

TenantFiles::TenantFiles()
    : stem_(fs::absolute(stateFolder().view()) /
            fmt::format("{}{:016x}", runPrefix(), freshRandom())) {
  constexpr size_t kLongestStem = 1000;
  if (stem_.native().find_first_of(":\n") != std::string::npos ||
      stem_.native().size() > kLongestStem) {
    fail("the state folder ", Quoted{stem_.parent_path().native()},
         " has a colon or a line break in its path, or is too deep; set ", kFolderVariable);
  }
}

fs::path TenantFiles::publish(Grant& grant) const {
  grant.ledger = Path::of(withSuffix(stem_, kLedgerSuffix).native());
  grant.launcher = decltype(grant.launcher)::of(identityOf(std::to_string(getpid())));
  fs::path path = withSuffix(stem_, kGrantSuffix);
  const GrantText text = grant.text();
  // Readable by all, since the program may go on as another user.
  constexpr mode_t kReadOnly = 0444;
  const File file = File::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, kReadOnly);
  if (!file || fchmod(file.get(), kReadOnly) != 0 ||
      write(file.get(), text.cString(), text.view().size()) != std::ssize(text.view())) {
    const Error error =
        Error::fromErrno("cannot write a grant in ", Quoted{path.parent_path().native()});
    unlink(path.c_str());
    fail(error.message(), "; set ", kFolderVariable, " to a folder that you can write");
  }
  return path;
}

fs::path TenantFiles::pathForLoader(const fs::path& folder) const {
  constexpr std::string_view kSpecial = " :;$\t\n";
  if (folder.native().find_first_of(kSpecial) == std::string::npos) {
    return folder;
  }
  fs::path link = withSuffix(stem_, kLinkSuffix);
  if (link.native().find_first_of(kSpecial) != std::string::npos) {
    fail("LD_PRELOAD can carry neither ", Quoted{folder.native()}, " nor a link to it in ",
         Quoted{link.parent_path().native()}, "; set ", kFolderVariable, " to a plain path");
  }
  fs::create_directory_symlink(folder, link);
  return link;
}

std::vector<Grant> sweepEndedRuns() {
  const fs::path folder = stateFolder().view();
  const std::string prefix = runPrefix();
  std::vector<Grant> running;
  std::optional<std::string> inherited;
  forEachFileIn(folder.c_str(), [&](std::string_view name) {
    if (!name.starts_with(prefix) || !name.ends_with(kGrantSuffix)) {
      return;
    }
    const fs::path path = folder / name;
    const auto facts = File::open(path.c_str(), O_RDONLY | O_NOFOLLOW).facts();
    const Result<Grant> grant = Grant::read(path.native());
    // One that cannot be read is being written, or is for its job to complain of.
    if (!facts || facts->owner != geteuid() || !grant) {
      return;
    }
    const fs::path stem = folder / path.stem();
    auto isInherited = [&] {
      inherited = inherited ? inherited : inheritedGrants();
      return inherited->find(name) != std::string::npos;
    };
    if (mayBeRunning(grant->launcher) || isInherited() ||
        !Ledger::removeIfUnused(withSuffix(stem, kLedgerSuffix).c_str())) {
      running.push_back(*grant);
      return;
    }
    unlink(withSuffix(stem, kLinkSuffix).c_str());
    unlink(path.c_str());
  });
  return running;
}

}  // namespace tranche::cli
