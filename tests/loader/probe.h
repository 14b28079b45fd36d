/* Finds out whether the memory cap holds, by whichever route the driver's calls are reached. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxSetCurrent(void* context);
int cuMemAlloc_v2(unsigned long long* address, size_t bytes);

typedef void* (*Finder)(void* handle, const char* name);

#define FIND(find, handle, name) ((__typeof__(&(name)))(find)(handle, #name))

static inline void* openDriver(int flags) {
  return dlopen("libcuda.so.1", RTLD_LAZY | flags);
}

static inline void probe(Finder find, void* handle) {
  void* context = NULL;
  unsigned long long address = 0;
  FIND(find, handle, cuInit)(0);
  FIND(find, handle, cuDevicePrimaryCtxRetain)(&context, 0);
  FIND(find, handle, cuCtxSetCurrent)(context);
  const int small = FIND(find, handle, cuMemAlloc_v2)(&address, 1UL << 20U);
  const int large = FIND(find, handle, cuMemAlloc_v2)(&address, 1UL << 31U);
  printf("%s\n", small != 0 ? "broken" : large == 2 ? "capped" : large == 0 ? "uncapped" : "odd");
  fflush(stdout);
}
