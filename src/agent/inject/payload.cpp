#include "agent/inject/payload.h"

#include <fmt/format.h>

#include <array>
#include <fstream>

#include "base/hash.h"
#include "util/failure.h"

namespace tranche::agent {
namespace {

std::string nameFor(std::string_view kind, const std::vector<fs::path>& files) {
  uint64_t hash = 0;
  std::array<char, 65536> block{};
  for (const fs::path& path : files) {
    std::ifstream file(path, std::ios::binary);
    if (!file) {
      throw Failure(Error::fromErrno("cannot read ", path.string()));
    }
    while (const auto length = file.read(block.data(), block.size()).gcount()) {
      hash = hashPair(hash,
                      std::hash<std::string_view>()({block.data(), static_cast<size_t>(length)}));
    }
  }
  return fmt::format("{}-{:016x}", kind, hash);
}

}  // namespace

// The copies are compared each time, since a power cut may have left one empty.
fs::path installRelease(const fs::path& payloads, const fs::path& library,
                        const fs::path& command) {
  fs::path folder = payloads / nameFor("release", {library, command});
  makeFolder(folder);
  copyUnlessSame(library, folder / "libtranche.so");
  copyUnlessSame(command, folder / "tranche");
  if (const std::string line = fmt::format("{}\n", kLibraryInContainer);
      contentsOf(folder / "ld.so.preload") != line) {
    replaceFile(folder / "ld.so.preload", line);
  }
  return folder;
}

fs::path installDriver(const fs::path& payloads, const DriverFiles& driver) {
  std::vector<fs::path> files = driver.programs;
  std::ranges::transform(driver.libraries, std::back_inserter(files), &DriverFiles::Library::file);
  fs::path folder = payloads / nameFor("driver", files);
  makeFolder(folder / "lib64");
  makeFolder(folder / "bin");
  for (const auto& [file, names] : driver.libraries) {
    copyUnlessSame(file, folder / "lib64" / names.front());
    for (size_t i = 1; i < names.size(); ++i) {
      replaceLink(folder / "lib64" / names[i], names.front());
    }
  }
  for (const fs::path& program : driver.programs) {
    copyUnlessSame(program, folder / "bin" / program.filename());
  }
  return folder;
}

void removePayloadsExcept(const fs::path& payloads, const std::set<std::string>& namesInUse) {
  for (const fs::path& folder : entriesOf(payloads)) {
    if (!namesInUse.contains(folder.filename())) {
      fs::remove_all(folder);
    }
  }
}

}  // namespace tranche::agent
