// The runtime's only use of the GNU C library's extensions.
#define _GNU_SOURCE
#include "runtime/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

typedef struct {
  const char *bytes;
  size_t length;
} BuildId;

static size_t padded(size_t bytes, size_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

static void search_notes(const char *notes, const ElfW(Phdr) * segment, BuildId *id) {
  size_t alignment = segment->p_align == 8 ? 8 : 4;
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
    const ElfW(Nhdr) *note = (const void *)(notes + at);
    const char *name = notes + at + sizeof *note;
    at = padded(at + sizeof *note + note->n_namesz, alignment);
    if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" && !strcmp(name, "GNU"))
      *id = (BuildId){notes + at, note->n_descsz};
    at = padded(at + note->n_descsz, alignment);
  }
}

static int search_own_file(struct dl_phdr_info *file, size_t size, void *id) {
  (void)size;
  uintptr_t here = (uintptr_t)search_own_file - file->dlpi_addr;
  const ElfW(Phdr) *segments = file->dlpi_phdr;
  bool is_own = false;
  for (int i = 0; i < file->dlpi_phnum; i++)
    is_own |= segments[i].p_type == PT_LOAD && here - segments[i].p_vaddr < segments[i].p_memsz;
  for (int i = 0; i < file->dlpi_phnum && is_own; i++)
    if (segments[i].p_type == PT_NOTE)
      search_notes((const char *)(file->dlpi_addr + segments[i].p_vaddr), &segments[i], id);
  return is_own;
}

const void *library_own_build_id(size_t *length) {
  BuildId id = {0};
  dl_iterate_phdr(search_own_file, &id);
  *length = id.length;
  return id.bytes;
}

const char *library_setting(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}
