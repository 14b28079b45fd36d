#include "limiter/loader/threads.h"

#include <dlfcn.h>

#include "limiter/loader/next.h"

namespace tranche {

PthreadCreate findPthreadCreate() {
  void* address = nextDlsym()(RTLD_DEFAULT, "pthread_create");
  if (address == nullptr) {
    void* library = nextDlopen()("libpthread.so.0", RTLD_LAZY);
    address = library == nullptr ? nullptr : nextDlsym()(library, "pthread_create");
    dlerror();
  }
  return reinterpret_cast<PthreadCreate>(address);
}

}  // namespace tranche
