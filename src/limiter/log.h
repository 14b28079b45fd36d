#pragma once

#include <string_view>

#include "base/text.h"

namespace tranche {

/// The values of LIBCUDA_LOG_LEVEL from which each kind of line is shown.
enum class Severity { Error = 0, Warning = 2, Info = 3 };

bool isShown(Severity severity);
void writeLine(std::string_view line);

/// One line on standard error, in one write.
template <typename... Parts>
[[gnu::noinline]] void report(Severity severity, const Parts&... parts) {
  if (isShown(severity)) {
    writeLine(Text<1279>::of("tranche: ", parts..., "\n"));
  }
}

}  // namespace tranche
