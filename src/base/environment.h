// Works on `environ` itself: bash and others replace getenv and setenv with versions that
// must not be called before main.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "base/pages.h"
#include "base/text.h"

namespace tranche {

/// A null-terminated array of NAME=value strings.
using Environment = const char* const*;

inline std::optional<std::string_view> findVariable(std::string_view name,
                                                    Environment environment = environ) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    std::string_view entry = *environment;
    if (consume(entry, name) && consume(entry, "=")) {
      return entry;
    }
  }
  return std::nullopt;
}

/// The value, followed in memory by a null byte. An unset variable reads as empty.
inline std::string_view variable(std::string_view name, Environment environment = environ) {
  return findVariable(name, environment).value_or("");
}

/// Puts NAME=value at the front of the environment. `entry` must live for ever.
inline void exportVariable(const char* entry) {
  size_t count = 0;
  while (environ != nullptr && environ[count] != nullptr) {
    ++count;
  }
  auto** extended = static_cast<char**>(allocatePages((count + 2) * sizeof(char*)));
  extended[0] = const_cast<char*>(entry);
  std::copy_n(environ, count, extended + 1);
  environ = extended;
}

/// Undoes exportVariable, unless the environment has been rebuilt since.
inline void withdrawVariable(const char* entry) {
  if (environ != nullptr && environ[0] == entry) {
    ++environ;
  }
}

}  // namespace tranche
