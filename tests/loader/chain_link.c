/* One of several libraries that pass a call on through RTLD_NEXT, as OpenMP runtimes do. */
#include <dlfcn.h>
#include <stdio.h>

void chained(int depth) {
  void (*next)(int) = (void (*)(int))dlsym(RTLD_NEXT, "chained");
  printf("link %d of the chain\n", LINK);
  if (next != NULL && depth < 10) {
    next(depth + 1);
  }
}
