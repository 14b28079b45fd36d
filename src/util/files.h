// Writing files that others read at any moment. Failures are thrown.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tranche {

namespace fs = std::filesystem;

/// With its parents. Anyone may enter it, whatever the umask.
void makeFolder(const fs::path& path);

/// By renaming, so that whoever has the old file open keeps it.
void replaceFile(const fs::path& path, std::string_view contents, mode_t mode = 0644);
void replaceLink(const fs::path& path, const fs::path& target);

/// Leaves `copy` alone if it is the same already.
void copyUnlessSame(const fs::path& original, const fs::path& copy);

std::string contentsOf(const fs::path& path);

/// Empty if it cannot be read.
std::vector<fs::path> entriesOf(const fs::path& folder);

}  // namespace tranche
