#include "limiter/log.h"

#include <unistd.h>

#include "base/environment.h"
#include "base/keep_errno.h"

namespace tranche {

bool isShown(Severity severity) {
  const uint64_t level =
      parseNumber(variable("LIBCUDA_LOG_LEVEL")).value_or(static_cast<uint64_t>(Severity::Warning));
  return level >= static_cast<uint64_t>(severity);
}

void writeLine(std::string_view line) {
  const KeepErrno keep;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace tranche
