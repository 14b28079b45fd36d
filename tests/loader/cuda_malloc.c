/* A malloc replacement that looks the real one up, and calls CUDA for one magic size. Other
 * threads wait meanwhile. */
#include <pthread.h>
#include <stdlib.h>

#include "probe.h"

void* malloc(size_t size) {
  static void* (*next)(size_t);
  static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  pthread_mutex_lock(&mutex);
  if (next == NULL) {
    next = (void* (*)(size_t))dlsym(RTLD_NEXT, "malloc");
  }
  if (size == 123457) {
    probe(dlsym, openDriver(0));
  }
  pthread_mutex_unlock(&mutex);
  return next(size);
}
