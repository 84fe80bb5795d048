// The disk cache under everything that can happen to a folder. A load must give either exactly
// what was stored or nothing.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/cache.h"

enum { ENTRY_BYTES = 3000, PROCESSES = 8 };

static Arena arena;
static const char *root;

// The linker sends the cache's write() and mkstemp() here, so that they can go wrong.
static enum { SOUND, FULL, READ_ONLY, WRITER_DIES } disk;
static size_t bytes_until_trouble;

ssize_t __real_write(int file, const void *bytes, size_t length);
ssize_t __wrap_write(int file, const void *bytes, size_t length);
int __real_mkstemp(char *name);
int __wrap_mkstemp(char *name);

ssize_t __wrap_write(int file, const void *bytes, size_t length) {
  if (disk == SOUND) return __real_write(file, bytes, length);
  if (bytes_until_trouble == 0) {
    if (disk == WRITER_DIES) raise(SIGKILL);
    errno = ENOSPC;
    return -1;
  }
  if (length > bytes_until_trouble) length = bytes_until_trouble;
  bytes_until_trouble -= length;
  return __real_write(file, bytes, length);
}

int __wrap_mkstemp(char *name) {
  if (disk != READ_ONLY) return __real_mkstemp(name);
  errno = EROFS;
  return -1;
}

static CacheKey key_of(int number) { return cache_key_add((CacheKey){0}, &number, sizeof number); }

static void fill(char *bytes, int number) {
  for (int i = 0; i < ENTRY_BYTES; i++) bytes[i] = (char)(i * 31 + number);
}

static void store(const Cache *cache, int number) {
  char bytes[ENTRY_BYTES];
  fill(bytes, number);
  cache_store(cache, key_of(number), bytes, sizeof bytes);
  cache_trim(cache);
}

typedef enum { MISS, HIT, WRONG } Outcome;

static Outcome load(const Cache *cache, int number) {
  char expected[ENTRY_BYTES];
  size_t length = 0;
  char *bytes = cache_load(cache, key_of(number), &length);
  if (!bytes) return MISS;
  fill(expected, number);
  bool is_right = length == sizeof expected && memcmp(bytes, expected, length) == 0;
  free(bytes);
  return is_right ? HIT : WRONG;
}

static Cache fresh_cache(const char *name) {
  return (Cache){text_format(&arena, "%s/%s", root, name), 1 << 20};
}

static size_t count_files(const Cache *cache, const char **first) {
  glob_t found;
  if (glob(text_format(&arena, "%s/*", cache->folder), 0, NULL, &found) != 0) return 0;
  size_t count = found.gl_pathc;
  if (first) *first = text_format(&arena, "%s", found.gl_pathv[0]);
  globfree(&found);
  return count;
}

static void set_age(const char *path, int seconds) {
  struct timespec then = {.tv_sec = time(NULL) - seconds};
  assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

static int wait_for_child(void) {
  int status = 0;
  assert_true(wait(&status) > 0);
  return status;
}

static void entries_come_back_by_their_keys(void **state) {
  (void)state;
  Cache cache = fresh_cache("made as needed");
  assert_int_equal(load(&cache, 1), MISS);
  store(&cache, 1);
  assert_int_equal(load(&cache, 1), HIT);
  assert_int_equal(load(&cache, 2), MISS);
  CacheKey one = cache_key_add(cache_key_add((CacheKey){0}, "ab", 2), "c", 1);
  CacheKey other = cache_key_add(cache_key_add((CacheKey){0}, "a", 1), "bc", 2);
  assert_memory_not_equal(&one, &other, sizeof one);
}

static void any_damage_is_a_miss(void **state) {
  (void)state;
  Cache cache = fresh_cache("damaged");
  const char *path = "";
  store(&cache, 1);
  assert_int_equal(count_files(&cache, &path), 1);
  int file = open(path, O_RDWR);
  off_t size = lseek(file, 0, SEEK_END);
  for (off_t at = 0; at < size; at++) {
    char byte = 0;
    assert_int_equal(pread(file, &byte, 1, at), 1);
    assert_int_equal(pwrite(file, &(char){(char)(byte ^ 0x40)}, 1, at), 1);
    assert_int_equal(load(&cache, 1), MISS);
    assert_int_equal(pwrite(file, &byte, 1, at), 1);
  }
  assert_int_equal(load(&cache, 1), HIT);
  for (off_t length = size + 1; length >= 0; length -= 7) {
    assert_int_equal(ftruncate(file, length), 0);
    assert_int_equal(load(&cache, 1), MISS);
  }
  close(file);
  store(&cache, 1);
  assert_int_equal(load(&cache, 1), HIT);
}

static void an_entry_under_another_name_is_a_miss(void **state) {
  (void)state;
  Cache first = fresh_cache("first"), second = fresh_cache("second");
  const char *from = "", *to = "";
  store(&first, 1);
  store(&second, 2);
  assert_int_equal(count_files(&first, &from) + count_files(&second, &to), 2);
  assert_int_equal(rename(from, to), 0);
  assert_int_equal(load(&second, 2), MISS);
}

static void racing_processes_see_whole_entries(void **state) {
  (void)state;
  Cache cache = fresh_cache("race");
  cache.most_bytes = 3 * ENTRY_BYTES; // so that they also remove each other's entries
  for (int i = 0; i < PROCESSES; i++) {
    if (fork()) continue;
    int hits = 0;
    for (int round = 0; round < 300; round++) {
      store(&cache, (round + i) % 4);
      Outcome outcome = load(&cache, round % 4);
      if (outcome == WRONG) _exit(1);
      hits += outcome == HIT;
    }
    _exit(hits ? 0 : 2);
  }
  for (int i = 0; i < PROCESSES; i++) assert_int_equal(wait_for_child(), 0);
  assert_in_range(count_files(&cache, NULL), 1, 2);
}

static void a_killed_writer_leaves_only_a_file_that_is_swept_up(void **state) {
  (void)state;
  Cache cache = fresh_cache("killed");
  const char *stray = "";
  if (!fork()) {
    disk = WRITER_DIES;
    bytes_until_trouble = ENTRY_BYTES / 2;
    store(&cache, 1);
    _exit(0);
  }
  assert_int_equal(WTERMSIG(wait_for_child()), SIGKILL);
  assert_int_equal(count_files(&cache, &stray), 1);
  assert_int_equal(load(&cache, 1), MISS);
  store(&cache, 1);
  assert_int_equal(load(&cache, 1), HIT);
  assert_int_equal(count_files(&cache, NULL), 2);
  set_age(stray, 2 * 3600);
  store(&cache, 1);
  assert_int_equal(count_files(&cache, NULL), 1);
}

static void a_full_or_read_only_disk_keeps_what_it_has(void **state) {
  (void)state;
  Cache cache = fresh_cache("full");
  store(&cache, 1);
  for (size_t room = 0; room < ENTRY_BYTES; room += 499) {
    for (int number = 1; number <= 2; number++) {
      disk = room ? FULL : READ_ONLY;
      bytes_until_trouble = room - 1;
      store(&cache, number);
      disk = SOUND;
    }
    assert_int_equal(load(&cache, 1), HIT);
    assert_int_equal(load(&cache, 2), MISS);
    assert_int_equal(count_files(&cache, NULL), 1);
  }
}

static void a_limit_on_file_sizes_kills_nobody(void **state) {
  (void)state;
  Cache cache = fresh_cache("limited");
  if (!fork()) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
    store(&cache, 1);
    _exit(load(&cache, 1));
  }
  assert_int_equal(wait_for_child(), 0);
}

static void the_least_recently_used_go_and_other_files_stay(void **state) {
  (void)state;
  Cache cache = fresh_cache("bounded");
  cache.most_bytes = 3 * ENTRY_BYTES + 1000;
  store(&cache, 0);
  const char *notes = text_format(&arena, "%s/notes.hier", cache.folder);
  close(creat(notes, 0600));
  set_age(notes, 1000000);
  for (int number = 1; number <= 6; number++) {
    nanosleep(&(struct timespec){.tv_nsec = 12000000}, NULL); // files' clocks are coarse
    assert_int_equal(load(&cache, 0), HIT);
    store(&cache, number);
  }
  for (int number = 1; number <= 6; number++)
    assert_int_equal(load(&cache, number), number >= 5 ? HIT : MISS);
  assert_int_equal(access(notes, F_OK), 0);
}

static void the_environment_places_the_cache(void **state) {
  (void)state;
  unsetenv("HIER_CACHE_DIR");
  setenv("HOME", "/home/me", 1);
  setenv("XDG_CACHE_HOME", "relative/and/so/ignored", 1);
  assert_string_equal(cache_open(&arena, NULL).folder, "/home/me/.cache/hierc");
  setenv("XDG_CACHE_HOME", "/var/mine", 1);
  assert_string_equal(cache_open(&arena, NULL).folder, "/var/mine/hierc");
  setenv("HIER_CACHE_DIR", "/elsewhere", 1);
  setenv("HIER_CACHE_MAX_MB", "3", 1);
  assert_string_equal(cache_open(&arena, NULL).folder, "/elsewhere");
  assert_int_equal(cache_open(&arena, NULL).most_bytes, 3 << 20);
  setenv("HIER_CACHE_DIR", "off", 1);
  assert_string_equal(cache_open(&arena, "/chosen").folder, "/chosen");
  Cache off = cache_open(&arena, NULL);
  store(&off, 1);
  assert_int_equal(load(&off, 1), MISS);
}

static void remove_all(const char *pattern) {
  glob_t found;
  if (glob(text_format(&arena, pattern, root), 0, NULL, &found) != 0) return;
  for (size_t i = 0; i < found.gl_pathc; i++) remove(found.gl_pathv[i]);
  globfree(&found);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(entries_come_back_by_their_keys),
      cmocka_unit_test(any_damage_is_a_miss),
      cmocka_unit_test(an_entry_under_another_name_is_a_miss),
      cmocka_unit_test(racing_processes_see_whole_entries),
      cmocka_unit_test(a_killed_writer_leaves_only_a_file_that_is_swept_up),
      cmocka_unit_test(a_full_or_read_only_disk_keeps_what_it_has),
      cmocka_unit_test(a_limit_on_file_sizes_kills_nobody),
      cmocka_unit_test(the_least_recently_used_go_and_other_files_stay),
      cmocka_unit_test(the_environment_places_the_cache),
  };
  char folder[] = "/tmp/hierc-cache-test-XXXXXX";
  root = mkdtemp(folder);
  if (!root) return 1;
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  remove_all("%s/*/*");
  remove_all("%s/*");
  remove_all("%s");
  arena_free(&arena);
  return failures;
}
