#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/file.h"

namespace tranche {

/// When a process started, in clock ticks since boot. Empty if it has ended or cannot be seen.
/// `pid` may be "self".
inline std::optional<uint64_t> startTimeOf(std::string_view pid) {
  std::array<char, 2048> buffer{};
  const Result<std::string_view> status =
      readSmallFile(Text<63>::of("/proc/", pid, "/stat").cString(), buffer);
  // The name before it may hold anything.
  const size_t nameEnd = status ? status->rfind(')') : std::string_view::npos;
  if (nameEnd == std::string_view::npos) {
    return std::nullopt;
  }
  std::string_view fields = *status;
  fields.remove_prefix(nameEnd + 1);
  const bool isZombie = consume(fields, " Z");
  constexpr int kFieldsBeforeStartTime = 20;
  for (int field = 0; field < kFieldsBeforeStartTime; ++field) {
    nextField(fields, ' ');
  }
  return isZombie ? std::nullopt : consumeNumber(fields);
}

}  // namespace tranche
