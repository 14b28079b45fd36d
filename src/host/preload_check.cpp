#include "host/preload_check.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <climits>
#include <fstream>

#include "base/environment.h"
#include "util/failure.h"

namespace tranche::host {
namespace {

namespace fs = std::filesystem;

#if defined(__x86_64__)
constexpr uint16_t kOwnMachine = EM_X86_64;
#else
constexpr uint16_t kOwnMachine = EM_AARCH64;
#endif

[[noreturn]] void refuse(const fs::path& program, std::string_view reason, std::string_view cure) {
  fail("cannot limit ", Quoted{program.native()}, ": ", reason, "; ", cure);
}

bool gainsPrivilege(const fs::path& program) {
  struct stat status {};
  struct statvfs mount {};
  if (stat(program.c_str(), &status) != 0 ||
      (statvfs(program.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0)) {
    return false;
  }
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(program.c_str(), "security.capability", nullptr, 0) > 0);
}

std::string readAt(std::ifstream& file, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes));
  bytes.resize(file.gcount());
  return bytes;
}

template <typename T>
T readAt(std::ifstream& file, uint64_t offset) {
  T value{};
  const std::string bytes = readAt(file, offset, sizeof value);
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

void checkElf(const fs::path& program, std::ifstream& file) {
  const auto header = readAt<Elf64_Ehdr>(file, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kOwnMachine) {
    refuse(program, "it is built for another processor than libtranche.so", "use a native build");
  }
  std::string loader;
  for (size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = readAt<Elf64_Phdr>(file, header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_INTERP) {
      loader = readAt(file, segment.p_offset, std::min<size_t>(segment.p_filesz, PATH_MAX));
    }
  }
  if (loader.empty() && !program.filename().native().starts_with("ld-linux")) {
    refuse(program, "it is statically linked, so libtranche.so cannot be loaded into it",
           "if it only starts other programs, run it through sh -c");
  }
  if (loader.find("musl") != std::string::npos) {
    refuse(program, "it uses musl, and libtranche.so needs glibc as the NVIDIA driver does",
           "use a glibc build");
  }
}

}  // namespace

fs::path findProgram(const std::string& command) {
  const bool isPath = command.find('/') != std::string::npos;
  std::string_view folders = findVariable("PATH").value_or("/bin:/usr/bin");
  bool exists = false;
  do {
    const std::string_view folder = nextField(folders, ':');
    fs::path path = isPath ? fs::path(command) : fs::path(folder.empty() ? "." : folder) / command;
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) {
      return path;
    }
    exists = exists || (!command.empty() && fs::exists(path, ignored));
  } while (!isPath && !folders.empty());
  throw exists ? Failure(Error(Quoted{command}, " is not executable"), ExitStatus::NotExecutable)
               : Failure(Error(Quoted{command}, " was not found"), ExitStatus::NotFound);
}

void requireEnterable(const fs::path& program) {
  constexpr int kDeepestScript = 5;  // The kernel's own limit.
  fs::path path = program;
  for (int depth = 0; depth < kDeepestScript; ++depth) {
    std::ifstream file(path, std::ios::binary);
    const std::string start = readAt(file, 0, 256);
    std::string_view rest = start;
    if (consume(rest, "#!")) {
      const std::string_view line = trimmed(nextField(rest, '\n'));
      path = line.substr(0, line.find_first_of(" \t"));
      continue;
    }
    if (gainsPrivilege(path)) {
      refuse(path, "it gains privileges (setuid, setgid or capabilities), so LD_PRELOAD is ignored",
             "put it before tranche, as in sudo tranche run");
    }
    if (start.starts_with(ELFMAG)) {
      checkElf(path, file);
    }
    return;
  }
}

}  // namespace tranche::host
