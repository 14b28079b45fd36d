/* Makes the lookups whose answer depends on who is asking. */
#include <dlfcn.h>
#include <stdio.h>

int pluginsOwn;

void lookAround(void) {
  printf("own symbol: %d\n", dlsym(RTLD_DEFAULT, "pluginsOwn") == &pluginsOwn);
  void* inner = dlopen("libinner.so", RTLD_NOW);
  printf("by run path: %d\n", inner != NULL && dlclose(inner) == 0);
  printf("by origin: %d\n", dlopen("$ORIGIN/libinner.so", RTLD_NOW) != NULL);
}
