/* A malloc replacement that looks the real one up, and calls CUDA for one magic size. */
#include <stdlib.h>

#include "probe.h"

void* malloc(size_t size) {
  static void* (*next)(size_t);
  if (next == NULL) {
    next = (void* (*)(size_t))dlsym(RTLD_NEXT, "malloc");
  }
  if (size == 123457) {
    probe(dlsym, openDriver(0));
  }
  return next(size);
}
