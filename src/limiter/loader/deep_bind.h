// A library opened with RTLD_DEEPBIND looks in its own dependencies first, and so finds libc's
// dlsym and the driver's calls instead of ours. The dlopen stub never sees such a load end, so
// the repair is made at the next dlsym or dlopen, which the program needs to reach the library.
#pragma once

namespace tranche {

void noteDeepBind();

/// Does nothing, and calls nothing, until a deep bind has been noted.
void repointDeepBoundObjects();

}  // namespace tranche
