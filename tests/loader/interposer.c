/* Another preloaded tool that wraps dlsym, in the way that such tools do. */
#include <dlfcn.h>
#include <string.h>

#ifdef __x86_64__
#define BASE_VERSION "GLIBC_2.2.5"
#else
#define BASE_VERSION "GLIBC_2.17"
#endif

static int marker;

void* dlsym(void* handle, const char* name) {
  void* (*next)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", BASE_VERSION);
  return strcmp(name, "interposed") == 0 ? &marker : next(handle, name);
}
