// Which calls a driver release has.
#pragma once

#include <string_view>

namespace tranche::sim {

/// The CUDA version that brought an export, as cuDriverGetVersion gives it.
int introducedIn(std::string_view name);

/// Takes the exports that are newer than `cudaVersion` out of this library's symbol table.
void hideCallsNewerThan(int cudaVersion);

/// One of this library's exports, or null.
void* findExport(const char* name);

}  // namespace tranche::sim
