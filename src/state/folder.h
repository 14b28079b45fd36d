#pragma once

#include <string_view>

#include "base/text.h"

namespace tranche {

constexpr std::string_view kFolderVariable = "TRANCHE_STATE_DIR";

/// Where grants and ledgers live: $TRANCHE_STATE_DIR, else /dev/shm, else /tmp.
Path stateFolder();

/// How the names of this user's files in that folder start.
Text<31> ownFilePrefix();

}  // namespace tranche
