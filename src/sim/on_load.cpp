#include "sim/releases.h"
#include "sim/settings.h"

namespace tranche::sim {
namespace {

// Wrong settings are reported when the program starts the driver.
[[gnu::constructor]] void onLoad() {
  if (const Result<Settings> settings = Settings::read()) {
    hideCallsNewerThan(settings->release.cuda);
  }
}

}  // namespace
}  // namespace tranche::sim
