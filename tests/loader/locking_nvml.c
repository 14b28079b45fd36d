/* An NVML whose start needs the loader and malloc while it holds a lock of its own, and then fails.
 * It also lets each new thread run until it sleeps or ends, so that the thread wins every race. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int nvmlInit_v2(void) { /* NOLINT(readability-identifier-naming) */
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const int driverNotLoaded = 9;
  pthread_mutex_lock(&mutex);
  void* volatile block = malloc(1);
  free(block);
  dlclose(dlopen(NULL, RTLD_LAZY));
  if (syscall(SYS_gettid) != getpid()) {
    dprintf(STDERR_FILENO, "NVML was started on another thread\n");
  }
  pthread_mutex_unlock(&mutex);
  return driverNotLoaded;
}

struct Start {
  void* (*routine)(void*);
  void* argument;
  atomic_long thread;
};

static void* announceAndRun(void* erased) {
  struct Start* start = erased;
  void* (*routine)(void*) = start->routine;
  void* argument = start->argument;
  start->thread = syscall(SYS_gettid);
  return routine(argument);
}

static int isRunning(long thread) {
  char text[512] = "";
  snprintf(text, sizeof text, "/proc/self/task/%ld/stat", thread);
  const int file = open(text, O_RDONLY);
  const int wasRead = read(file, text, sizeof text - 1) > 0;
  close(file);
  return wasRead && strstr(text, ") S ") == NULL;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*),
                   void* argument) {
  __typeof__(&pthread_create) next = dlsym(RTLD_NEXT, "pthread_create");
  struct Start start = {routine, argument, 0};
  const int status = next(thread, attributes, announceAndRun, &start);
  while (status == 0 && (start.thread == 0 || isRunning(start.thread))) {
    sched_yield();
  }
  return status;
}
