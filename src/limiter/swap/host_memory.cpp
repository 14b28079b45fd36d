#include "limiter/swap/host_memory.h"

#include <array>

#include "base/file.h"
#include "base/keep_errno.h"
#include "state/units.h"

namespace tranche {
namespace {

/// The names of a memory cgroup's files and figures.
struct CgroupVersion {
  std::string_view mount;
  std::string_view limit;
  std::string_view usage;
  std::string_view statPrefix;
};
constexpr CgroupVersion kCgroup1{"/sys/fs/cgroup/memory", "/memory.limit_in_bytes",
                                 "/memory.usage_in_bytes", "total_"};
constexpr CgroupVersion kCgroup2{"/sys/fs/cgroup", "/memory.max", "/memory.current", ""};

using Buffer = std::array<char, 8 * kKiB>;

/// The number after `key` on the first line that starts with it.
std::optional<uint64_t> figureIn(const Path& path, std::string_view key = "") {
  Buffer buffer{};
  const Result<std::string_view> text = readSmallFile(path.cString(), buffer);
  for (std::string_view rest = text ? *text : ""; !rest.empty();) {
    if (std::string_view line = nextField(rest, '\n'); consume(line, key)) {
      line = trimmed(line);
      return consumeNumber(line);
    }
  }
  return std::nullopt;
}

/// Cached files count as room, since the kernel drops them before it kills.
uint64_t roomIn(const Path& folder, const CgroupVersion& version) {
  const std::optional<uint64_t> limit = figureIn(Path::of(folder, version.limit));
  if (!limit || *limit > kBeyondAnyCard) {
    return kBeyondAnyCard;
  }
  uint64_t used = figureIn(Path::of(folder, version.usage)).value_or(0);
  for (const std::string_view cached : {"active_file ", "inactive_file "}) {
    const auto key = Text<31>::of(version.statPrefix, cached);
    used = minusOrZero(used, figureIn(Path::of(folder, "/memory.stat"), key).value_or(0));
  }
  return minusOrZero(*limit, used);
}

/// A container may be shown its own cgroup at the top, under a path that names the host's.
uint64_t roomUpFrom(std::string_view root, const CgroupVersion& version, std::string_view path) {
  uint64_t room = roomIn(Path::of(root, version.mount), version);
  for (; path.size() > 1 && path.front() == '/';
       path.remove_suffix(path.size() - path.rfind('/'))) {
    room = std::min(room, roomIn(Path::of(root, version.mount, path), version));
  }
  return room;
}

uint64_t roomInCgroups(std::string_view root) {
  Buffer buffer{};
  const Result<std::string_view> text =
      readSmallFile(Path::of(root, "/proc/self/cgroup").cString(), buffer);
  uint64_t room = kBeyondAnyCard;
  for (std::string_view rest = text ? *text : ""; !rest.empty();) {
    std::string_view line = nextField(rest, '\n');
    nextField(line, ':');
    const std::string_view controllers = nextField(line, ':');
    if (controllers.empty() || controllers.find("memory") != std::string_view::npos) {
      room = std::min(room, roomUpFrom(root, controllers.empty() ? kCgroup2 : kCgroup1, line));
    }
  }
  return room;
}

}  // namespace

HostRoom roomOnHost(std::string_view root) {
  const KeepErrno keep;
  const uint64_t onHost = times(
      figureIn(Path::of(root, "/proc/meminfo"), "MemAvailable:").value_or(kBeyondAnyCard), kKiB);
  return {onHost, roomInCgroups(root)};
}

}  // namespace tranche
