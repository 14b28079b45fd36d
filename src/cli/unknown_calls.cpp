#include "cli/unknown_calls.h"

#include <dlfcn.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "abi/cuda_calls.h"
#include "abi/export.h"
#include "base/elf_object.h"
#include "util/failure.h"

namespace tranche::cli {
namespace {

#define TRANCHE_NAME(name, ...) #name,
constexpr auto kHooked = std::to_array<std::string_view>({TRANCHE_CUDA_HOOKED(TRANCHE_NAME)});

constexpr std::string_view kPassedCalls =
#include "passed_calls.inc"
    ;

bool isPassed(std::string_view name) {
  name.remove_suffix(usesPerThreadStream(name) ? 5 : 0);
  for (std::string_view lines = kPassedCalls; !lines.empty();) {
    if (fnmatch(std::string(nextField(lines, '\n')).c_str(), std::string(name).c_str(), 0) == 0) {
      return true;
    }
  }
  return false;
}

bool looksCostly(std::string_view name) {
  constexpr std::array kSigns{"Alloc",       "Create", "Launch", "Load",
                              "Instantiate", "Memcpy", "Memset"};
  return name.starts_with("cu") && std::ranges::any_of(kSigns, [&](const char* sign) {
           return name.find(sign) != std::string_view::npos;
         });
}

}  // namespace

std::vector<std::string> unknownDriverCalls(const std::string& driverPath) {
  void* driver = dlopen(driverPath.c_str(), RTLD_LAZY);
  if (driver == nullptr) {
    fail(Printable{dlerror()});
  }
  std::vector<std::string> names;
  ElfObject(*static_cast<const link_map*>(driver)).forEachDefinition([&](const char* name) {
    if (looksCostly(name) && std::ranges::count(kHooked, name) == 0 && !isPassed(name)) {
      names.emplace_back(name);
    }
  });
  std::ranges::sort(names);
  return names;
}

}  // namespace tranche::cli
