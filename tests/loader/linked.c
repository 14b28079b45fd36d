/* Linked against the driver. Built as a program and as a plugin. */
#include <stdlib.h>
#include <string.h>

#include "probe.h"

static int init(unsigned flags) {
  return cuInit(flags);
}

static int retain(void** context, int device) {
  return cuDevicePrimaryCtxRetain(context, device);
}

/* Two calls go through the procedure linkage table, and two through their addresses. */
static void* findLinked(void* handle, const char* name) {
  (void)handle;
  return strcmp(name, "cuInit") == 0                     ? (void*)init
         : strcmp(name, "cuDevicePrimaryCtxRetain") == 0 ? (void*)retain
         : strcmp(name, "cuCtxSetCurrent") == 0          ? (void*)cuCtxSetCurrent
                                                         : (void*)cuMemAlloc_v2;
}

static void* findByDefault(void* handle, const char* name) {
  void* volatile address = dlsym(handle, name); /* No tail call: the lookup is this object's. */
  return address;
}

void probeLinked(void) {
  probe(findLinked, NULL);
}

void probeByLookup(void) {
  probe(dlsym, openDriver(0));
}

void probeByDefault(void) {
  probe(findByDefault, RTLD_DEFAULT);
}

__attribute__((constructor)) static void onLoad(void) {
  if (getenv("PROBE_ON_LOAD") != NULL) {
    probeLinked();
    probeByLookup();
  }
}

int main(void) {
  probeLinked();
  return 0;
}
