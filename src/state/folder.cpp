#include "state/folder.h"

#include <unistd.h>

#include "base/environment.h"

namespace tranche {

Path stateFolder() {
  const std::string_view chosen = variable(kFolderVariable);
  if (!chosen.empty()) {
    return Path::of(chosen);
  }
  return Path::of(access("/dev/shm", W_OK | X_OK) == 0 ? "/dev/shm" : "/tmp");
}

Text<31> ownFilePrefix() {
  return Text<31>::of("tranche.", geteuid(), ".");
}

}  // namespace tranche
