// The dlsym and dlopen that the program would have had without us.
#pragma once

namespace tranche {

using Dlsym = void* (*)(void* handle, const char* name);
using Dlopen = void* (*)(const char* path, int flags);

/// These call nothing in libc: sanitizers and malloc replacements need dlsym before they can
/// serve a call themselves.
Dlsym nextDlsym();
Dlopen nextDlopen();

}  // namespace tranche
