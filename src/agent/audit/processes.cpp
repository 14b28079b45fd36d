#include "agent/audit/processes.h"

#include <fstream>
#include <regex>

#include "agent/node/tenant.h"

namespace tranche::agent {
namespace {

/// The files are as long as the process likes, so they are read a line at a time, and only so far.
template <typename Visitor>
void forEachLine(const fs::path& path, Visitor wantsMore) {
  constexpr int kMostLines = 100'000;
  std::ifstream file(path);
  std::string line;
  for (int count = 0; count < kMostLines && std::getline(file, line) && wantsMore(line); ++count) {
  }
}

}  // namespace

ProcessInfo locate(const fs::path& proc, unsigned pid) {
  const fs::path folder = proc / std::to_string(pid);
  const std::string ledger = std::string(kOwnFolder) + "/" + std::string(kLedgerName);
  ProcessInfo found;
  forEachLine(folder / "maps", [&](const std::string& line) {
    found.usesCuda = found.usesCuda || line.find("/libcuda.so") != std::string::npos ||
                     line.find("/dev/nvidia") != std::string::npos;
    found.isLimited = found.isLimited || line.find(ledger) != std::string::npos;
    return !found.usesCuda || !found.isLimited;
  });
  // The first match counts: a container may make cgroups of any name below its own. systemd's names
  // have underscores in the UID.
  static const std::regex kInPod(
      "pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})[^/:]{0,16}[/"
      ":][a-z:-]{0,32}?([0-9a-f]{64})");
  forEachLine(folder / "cgroup", [&](const std::string& line) {
    if (std::smatch match; std::regex_search(line, match, kInPod)) {
      found.podUid = match[1];
      found.containerId = match[2];
      std::ranges::replace(found.podUid, '_', '-');
    }
    return found.podUid.empty();
  });
  const std::string mounted = "/grant " + std::string(kAgentFolder) + " ";
  forEachLine(folder / "mountinfo", [&](const std::string& line) {
    if (const size_t end = line.find(mounted); end != std::string::npos) {
      const size_t start = line.rfind('/', end - 1) + 1;
      found.tenantId = line.substr(start, end - start);
    }
    return found.tenantId.empty();
  });
  return found;
}

}  // namespace tranche::agent
