#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tranche::host {

/// What goes before a command to run it as a node's agent would have a container run: in PID and
/// mount namespaces of its own, with `tenantFolder` at the agent's path, `library` in
/// /etc/ld.so.preload, and an empty environment.
inline std::vector<std::string> containerWrapper(const std::filesystem::path& tenantFolder,
                                                 const std::filesystem::path& library) {
  constexpr const char* kSetUp = R"(
    mount -t tmpfs none /run
    mkdir -p /run/tranche/tenant
    mount --bind -o ro "$1" /run/tranche/tenant
    (IFS=:; PATH=$PATH:/sbin; ldconfig -X -C /run/ld.so.cache $LD_LIBRARY_PATH 2>/dev/null)
    mount -t tmpfs none /etc
    cp /run/ld.so.cache /etc
    printf '%s\n' "$2" >/etc/ld.so.preload
    shift 2
    exec env -i "$@")";
  return {"unshare",      "--map-root-user",
          "--mount",      "--pid",
          "--kill-child", "--mount-proc",
          "sh",           "-ec",
          kSetUp,         "sh",
          tenantFolder,   library};
}

}  // namespace tranche::host
