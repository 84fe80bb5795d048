// A plan is a function of the library's build, the recipe, the GPU and the class of the call. The
// class is known only by testing a list's conditions, so the lists of one kernel fill numbered
// places, which are tried in turn up to the first empty one. A place that is lost to a race or to
// trimming is simply filled again. A kernel keeps what it has read, so it reads each place once.
#include "api/recall.h"

#include <stdlib.h>

#include "ir/launch_image.h"
#include "runtime/library.h"

// A process that needs only the last class reads them all, which this bounds.
enum { MOST_PLACES = 512 };

static CacheKey add_string(CacheKey key, const char *string) {
  return string ? cache_key_add(key, string, strlen(string) + 1) : cache_key_add(key, "", 0);
}

static CacheKey add_strings(CacheKey key, const char *const *strings) {
  for (; strings && *strings; strings++) key = add_string(key, *strings);
  return add_string(key, NULL);
}

static CacheKey add_imports(CacheKey key, const Imports *imports) {
  for (int i = 0; i < imports->files.count; i++)
    key = cache_key_add(key, imports->files.items[i]->text, imports->files.items[i]->length);
  for (int i = 0; i < imports->links.count; i++)
    key = cache_key_add(key, &imports->links.items[i], sizeof(int));
  return key;
}

CacheKey recall_recipe(const Source *source, const Imports *imports, const hier_options *options) {
  CacheKey key = add_imports(cache_key_add((CacheKey){0}, source->text, source->length), imports);
  key = add_strings(key, options->definitions);
  key = add_strings(key, options->temporaries);
  key = add_string(key, options->kernel);
  key = add_string(key, options->schedule);
  key = add_string(key, options->arch);
  return cache_key_add(key, &options->fp32, sizeof options->fp32);
}

// What was chosen and what was saved show in the names of the arrays.
CacheKey recall_derived_recipe(CacheKey original, const Program *program, const char *schedule) {
  CacheKey key = add_string(add_string(original, program->name), schedule);
  for (int i = 0; i < program->arrays.count; i++)
    key = add_string(add_string(key, program->arrays.items[i]->name),
                     program->arrays.items[i]->gradient_of);
  return cache_key_add(key, &program->signature_array_count, sizeof(int));
}

// The name fixes the rest, except on a GPU that is divided or has its clocks changed.
static CacheKey add_device(CacheKey key, const Target *device) {
  const double numbers[] = {device->sm,        device->multiprocessors,  (double)device->l2_bytes,
                            device->f32_flops, device->bytes_per_second, device->cluster_limit};
  return cache_key_add(add_string(key, device->model), numbers, sizeof numbers);
}

// An entry is the list's image, and then the keys of its cubins.
typedef struct {
  hier_kernel *kernel;
  const Target *device;
  char *bytes;
  size_t length;
} Reading;

static void read_list(void *context) {
  const Reading *reading = context;
  Recollections *known = &reading->kernel->recollections;
  Recollection read = {.device = reading->device};
  read.list = launch_image_read(&known->arena, reading->kernel->units.items[0].program,
                                reading->bytes, reading->length);
  size_t count = (size_t)read.list->kernel_count;
  const char *keys = reading->bytes + reading->length - count * sizeof(CacheKey);
  read.cubins = arena_copy(&known->arena, keys, count, sizeof(CacheKey));
  LIST_PUSH(&known->arena, known, read);
}

static bool fits(const Recollection *known, const Arguments *arguments, Recalled *recalled) {
  if (!launch_list_fits(known->list, arguments)) return false;
  *recalled = (Recalled){.list = known->list, .cubins = known->cubins};
  return true;
}

Recalled recall_find(hier_kernel *kernel, const Target *device, const Arguments *arguments) {
  Recollections *known = &kernel->recollections;
  Recalled recalled = {0};
  int number = 0;
  for (int i = 0; i < known->count; i++) {
    if (known->items[i].device != device) continue;
    if (fits(&known->items[i], arguments, &recalled)) return recalled;
    number++;
  }

  // The recipe does not hold the files' names, which line information does.
  size_t id_length = 0;
  const void *build_id =
      kernel->cache.folder && !kernel->has_lines ? library_own_build_id(&id_length) : NULL;
  if (!build_id) return recalled;
  CacheKey first = add_device(cache_key_add(kernel->recipe, build_id, id_length), device);
  for (; number < MOST_PLACES; number++) {
    CacheKey place = cache_key_add(first, &number, sizeof number);
    Reading reading = {kernel, device, NULL, 0};
    reading.bytes = cache_load(&kernel->cache, place, &reading.length);
    if (!reading.bytes) return (Recalled){.place = place, .has_place = true};
    bool was_read = arena_try(&known->arena, read_list, &reading);
    free(reading.bytes);
    if (!was_read || fits(&known->items[known->count - 1], arguments, &recalled)) break;
  }
  return recalled;
}

typedef struct {
  Arena arena;
  const hier_kernel *kernel;
  const LaunchList *list;
  const Binary *binary;
  CacheKey place;
} Writing;

static void write_list(void *context) {
  Writing *writing = context;
  Text entry = {.arena = &writing->arena};
  if (!launch_image_write(writing->list, writing->kernel->units.items[0].program, &entry)) return;
  for (int i = 0; i < writing->binary->count; i++)
    text_add_bytes(&entry, (const char *)&writing->binary->items[i]->key, sizeof(CacheKey));
  cache_store(&writing->kernel->cache, writing->place, entry.bytes, entry.length);
  cache_trim(&writing->kernel->cache);
}

void recall_keep(const hier_kernel *kernel, const Recalled *missed, const LaunchList *list,
                 const Binary *binary) {
  if (!missed->has_place) return;
  Writing writing = {.kernel = kernel, .list = list, .place = missed->place, .binary = binary};
  (void)arena_try(&writing.arena, write_list, &writing);
  arena_free(&writing.arena);
}
