#include "util/files.h"

#include <sys/stat.h>

#include <fstream>
#include <iterator>
#include <sstream>

#include "util/failure.h"

namespace tranche {
namespace {

fs::path draftOf(const fs::path& path) {
  fs::path draft = path.string() + ".new";
  fs::remove(draft);
  return draft;
}

bool areSame(const fs::path& left, const fs::path& right) {
  std::ifstream first(left, std::ios::binary);
  std::ifstream second(right, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return first && second && std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

}  // namespace

void makeFolder(const fs::path& path) {
  if (!fs::is_directory(path)) {
    makeFolder(path.parent_path());
    fs::create_directory(path);
    fs::permissions(path, fs::perms{0755});
  }
}

void replaceFile(const fs::path& path, std::string_view contents, mode_t mode) {
  const fs::path draft = draftOf(path);
  if (!(std::ofstream(draft, std::ios::binary) << contents).flush()) {
    throw Failure(Error::fromErrno("cannot write ", path.string()));
  }
  fs::permissions(draft, fs::perms{mode});
  fs::rename(draft, path);
}

void replaceLink(const fs::path& path, const fs::path& target) {
  const fs::path draft = draftOf(path);
  fs::create_symlink(target, draft);
  fs::rename(draft, path);
}

void copyUnlessSame(const fs::path& original, const fs::path& copy) {
  if (!areSame(original, copy)) {
    const fs::path draft = draftOf(copy);
    fs::copy_file(original, draft);
    fs::permissions(draft, fs::perms{0755});
    fs::rename(draft, copy);
  }
}

std::string contentsOf(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(contents).str();
}

std::vector<fs::path> entriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

}  // namespace tranche
