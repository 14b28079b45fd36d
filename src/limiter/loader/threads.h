#pragma once

#include "base/thread.h"

namespace tranche {

/// Before glibc 2.34 this lives in libpthread, which the driver loads and we must not. Calls the
/// loader.
PthreadCreate findPthreadCreate();

}  // namespace tranche
