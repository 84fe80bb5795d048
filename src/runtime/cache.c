// An entry is one file, named by its key: a header with a checksum, then the bytes. It is written
// under a temporary name and published by rename(), so readers never see part of one, racing
// writers need no lock, and a killed writer leaves only a stray file. There is no fsync(); the
// checksum catches what a power cut leaves. Reading an entry refreshes its time, and trimming
// removes the least recently used if the folder has grown too large.
#include "runtime/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/list.h"
#include "base/text.h"
#include "runtime/library.h"

#define ENTRY_SUFFIX ".hier"
#define ENTRY_MAGIC "hierc 1\n"

enum {
  DEFAULT_MEGABYTES = 256,
  KEY_DIGITS = 32,
  LONGEST_NAME = 64,
  ABANDONED_SECONDS = 3600, // no living writer takes this long
};

typedef struct {
  char magic[8];
  CacheKey key;
  uint64_t length, checksum;
} Header;

// ---- Settings and keys ----

static const char *default_folder(Arena *arena) {
  const char *base = library_setting("XDG_CACHE_HOME"), *home = library_setting("HOME");
  if (base && base[0] == '/') return text_format(arena, "%s/hierc", base);
  return home ? text_format(arena, "%s/.cache/hierc", home) : NULL;
}

static int64_t configured_bytes(void) {
  const char *setting = library_setting("HIER_CACHE_MAX_MB");
  char *end = NULL;
  long long megabytes = setting ? strtoll(setting, &end, 10) : 0;
  if (!setting || *end || megabytes < 0) megabytes = DEFAULT_MEGABYTES;
  return megabytes > INT64_MAX >> 20 ? INT64_MAX : megabytes << 20;
}

Cache cache_open(Arena *arena, const char *folder) {
  if (!folder || !*folder) folder = library_setting("HIER_CACHE_DIR");
  if (folder && text_equal(folder, "off")) return (Cache){0};
  folder = folder ? text_copy(arena, folder, strlen(folder)) : default_folder(arena);
  return (Cache){.folder = folder, .most_bytes = configured_bytes()};
}

CacheKey cache_key_add(CacheKey key, const void *bytes, size_t length) {
  XXH128_hash_t part = XXH3_128bits(bytes, length);
  uint64_t both[] = {key.low, key.high, part.low64, part.high64};
  XXH128_hash_t whole = XXH3_128bits(both, sizeof both);
  return (CacheKey){.low = whole.low64, .high = whole.high64};
}

static Header header_for(CacheKey key, const void *bytes, size_t length) {
  Header header = {.key = key, .length = length, .checksum = XXH3_64bits(bytes, length)};
  memcpy(header.magic, ENTRY_MAGIC, sizeof header.magic);
  return header;
}

static bool find_path(const Cache *cache, CacheKey key, const char *ending,
                      char path[LIBRARY_PATH_BYTES]) {
  return cache->folder &&
         snprintf(path, LIBRARY_PATH_BYTES, "%s/%016" PRIx64 "%016" PRIx64 ENTRY_SUFFIX "%s",
                  cache->folder, key.high, key.low, ending) < LIBRARY_PATH_BYTES;
}

// ---- Loading ----

static bool read_all(int file, void *bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    ssize_t got = read(file, (char *)bytes + done, length - done);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    if (got > 0) done += (size_t)got;
  }
  return true;
}

static char *read_entry(int file, CacheKey key, size_t *length) {
  struct stat status;
  Header header;
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return NULL;
  if (!read_all(file, &header, sizeof header)) return NULL;
  if (header.length != (uint64_t)status.st_size - sizeof header) return NULL;
  char *bytes = malloc(header.length + 1);
  if (bytes && read_all(file, bytes, header.length)) {
    Header expected = header_for(key, bytes, header.length);
    *length = header.length;
    if (memcmp(&header, &expected, sizeof header) == 0) return bytes;
  }
  free(bytes);
  return NULL;
}

char *cache_load(const Cache *cache, CacheKey key, size_t *length) {
  char path[LIBRARY_PATH_BYTES];
  if (!find_path(cache, key, "", path)) return NULL;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return NULL;
  char *bytes = read_entry(file, key, length);
  if (bytes) (void)futimens(file, NULL);
  close(file);
  return bytes;
}

// ---- Trimming ----

typedef struct {
  char name[LONGEST_NAME];
  struct timespec used;
  int64_t bytes;
} Entry;

typedef struct {
  Arena arena;
  DIR *folder;
  int64_t most_bytes;
} Trimming;

// What follows the suffix in one of our files' names; null for anything else in the folder, which
// the user may share with other files.
static const char *ending_of(const char *name) {
  if (strspn(name, "0123456789abcdef") != KEY_DIGITS || strlen(name) >= LONGEST_NAME) return NULL;
  if (strncmp(name + KEY_DIGITS, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX)) != 0) return NULL;
  return name + KEY_DIGITS + strlen(ENTRY_SUFFIX);
}

static int by_use(const void *left, const void *right) {
  struct timespec a = ((const Entry *)left)->used, b = ((const Entry *)right)->used;
  if (a.tv_sec != b.tv_sec) return a.tv_sec < b.tv_sec ? -1 : 1;
  return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static void remove_oldest(void *context) {
  Trimming *trimming = context;
  int folder = dirfd(trimming->folder);
  LIST(Entry) entries = {0};
  int64_t total = 0;
  for (const struct dirent *file; (file = readdir(trimming->folder));) {
    const char *ending = ending_of(file->d_name);
    struct stat status;
    if (!ending || fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (*ending) {
      if (time(NULL) - status.st_mtime > ABANDONED_SECONDS) unlinkat(folder, file->d_name, 0);
      continue;
    }
    Entry entry = {.used = status.st_mtim, .bytes = status.st_size};
    memcpy(entry.name, file->d_name, strlen(file->d_name));
    LIST_PUSH(&trimming->arena, &entries, entry);
    total += entry.bytes;
  }
  if (!entries.items || total <= trimming->most_bytes) return;
  qsort(entries.items, (size_t)entries.count, sizeof(Entry), by_use);
  for (int i = 0; i < entries.count && total > trimming->most_bytes; i++) {
    unlinkat(folder, entries.items[i].name, 0);
    total -= entries.items[i].bytes;
  }
}

void cache_trim(const Cache *cache) {
  if (!cache->folder) return;
  Trimming trimming = {.folder = opendir(cache->folder), .most_bytes = cache->most_bytes};
  if (!trimming.folder) return;
  (void)arena_try(&trimming.arena, remove_oldest, &trimming);
  arena_free(&trimming.arena);
  closedir(trimming.folder);
}

// ---- Storing ----

static void make_folders_above(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    (void)mkdir(path, S_IRWXU);
    *slash = '/';
  }
}

static bool write_all(int file, const void *bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    ssize_t put = write(file, (const char *)bytes + done, length - done);
    if (put == 0 || (put < 0 && errno != EINTR)) return false;
    if (put > 0) done += (size_t)put;
  }
  return true;
}

// Writing past the process's limit on file sizes would kill it with SIGXFSZ.
static bool has_room_for(const Cache *cache, size_t bytes) {
  struct rlimit limit;
  return bytes <= (uint64_t)cache->most_bytes && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
         bytes <= limit.rlim_cur;
}

void cache_store(const Cache *cache, CacheKey key, const void *bytes, size_t length) {
  char path[LIBRARY_PATH_BYTES], temporary[LIBRARY_PATH_BYTES];
  if (!find_path(cache, key, "", path) || !find_path(cache, key, ".XXXXXX", temporary)) return;
  if (!has_room_for(cache, sizeof(Header) + length)) return;
  make_folders_above(path);
  int file = mkstemp(temporary);
  if (file < 0) return;
  Header header = header_for(key, bytes, length);
  bool is_whole = write_all(file, &header, sizeof header) && write_all(file, bytes, length);
  if (close(file) != 0 || !is_whole || rename(temporary, path) != 0) unlink(temporary);
}
