// The runtime's only use of the GNU C library's extensions.
#define _GNU_SOURCE
#include "runtime/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *library_bind(void *library, const LibrarySymbol *symbols, int count, void *table) {
  for (int i = 0; i < count; i++) {
    void *address = dlsym(library, symbols[i].name);
    if (!address) return symbols[i].name;
    memcpy((char *)table + symbols[i].offset, (const void *)&address, sizeof address);
  }
  return NULL;
}

void library_find_path(void *library, char path[LIBRARY_PATH_BYTES]) {
  struct link_map *map = NULL;
  const char *name = dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 ? map->l_name : "";
  (void)snprintf(path, LIBRARY_PATH_BYTES, "%s", name);
}

const char *library_setting(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}
