// An existing file is replaced by rename(), so it is never seen half written, and it keeps its
// permissions and any symbolic link to it. Devices and pipes cannot be replaced, and are written
// to.
#define _XOPEN_SOURCE 700 // NOLINT(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
#include "cli/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/console.h"

enum { FIRST_READ = 1 << 16, MOST_LINKS = 40 };

Bytes file_read(Arena *arena, const char *path, size_t limit, const char *purpose) {
  int file = text_equal(path, "-") ? STDIN_FILENO : open(path, O_RDONLY);
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0)
    console_fail(EXIT_FAULT, "%scannot read '%s': %s", purpose, path, strerror(errno));
  size_t expected = (size_t)status.st_size < limit ? (size_t)status.st_size : limit;
  size_t capacity = expected + FIRST_READ;
  Bytes contents = {arena_alloc(arena, capacity + 1, 1), 0};
  while (contents.length <= limit) {
    if (contents.length == capacity) {
      capacity *= 2;
      contents.bytes = memcpy(arena_alloc(arena, capacity + 1, 1), contents.bytes, contents.length);
    }
    ssize_t count = read(file, contents.bytes + contents.length, capacity - contents.length);
    if (count == 0) break;
    if (count < 0 && errno != EINTR)
      console_fail(EXIT_FAULT, "%scannot read '%s': %s", purpose, path, strerror(errno));
    if (count > 0) contents.length += (size_t)count;
  }
  if (file != STDIN_FILENO) close(file);
  return contents;
}

static bool is_standard_output(const char *path) {
  return !path || text_equal(path, "-") || text_equal(path, "/dev/stdout");
}

// The open descriptor that a path stands for, or -1. A log that it appends to must not be replaced.
static int descriptor_of(const char *path) {
  static const char *const FOLDERS[] = {"/dev/fd/", "/proc/self/fd/"};
  if (is_standard_output(path)) return STDOUT_FILENO;
  if (text_equal(path, "/dev/stderr")) return STDERR_FILENO;
  for (int i = 0; i < COUNT_OF(FOLDERS); i++) {
    size_t length = strlen(FOLDERS[i]);
    if (strncmp(path, FOLDERS[i], length) != 0) continue;
    char *end;
    long number = strtol(path + length, &end, 10);
    if (end > path + length && !*end && number >= 0 && number <= INT_MAX) return (int)number;
  }
  return -1;
}

static bool is_replaceable(const char *path) {
  struct stat status;
  return descriptor_of(path) < 0 && (stat(path, &status) != 0 || S_ISREG(status.st_mode));
}

// Where the file really is or would be, once every link is followed.
static const char *resolve(Arena *arena, const char *path) {
  char buffer[PATH_MAX];
  for (int links = 0; links < MOST_LINKS; links++) {
    ssize_t length = readlink(path, buffer, sizeof buffer);
    if (length <= 0) break;
    path = text_format(arena, "%s%.*s", buffer[0] == '/' ? "" : text_folder_of(arena, path),
                       (int)length, buffer);
  }
  const char *slash = strrchr(path, '/');
  return realpath(text_folder_of(arena, path), buffer)
             ? text_format(arena, "%s/%s", buffer, slash ? slash + 1 : path)
             : path;
}

bool files_are_same(Arena *arena, const char *a, const char *b) {
  return is_replaceable(a) && is_replaceable(b) && text_equal(resolve(arena, a), resolve(arena, b));
}

static _Noreturn void fail_to_write(const char *path, int error) {
  if (is_standard_output(path))
    console_fail(EXIT_FAULT, "cannot write to standard output: %s", strerror(error));
  console_fail(EXIT_FAULT, "cannot write '%s': %s", path, strerror(error));
}

void file_require_writable(Arena *arena, const char *path) {
  struct stat status;
  if (descriptor_of(path) >= 0) return;
  bool exists = stat(path, &status) == 0;
  if (!exists && errno != ENOENT) fail_to_write(path, errno);
  if (exists && S_ISDIR(status.st_mode)) fail_to_write(path, EISDIR);
  if (exists && access(path, W_OK) != 0) fail_to_write(path, errno);
  if (is_replaceable(path) && access(text_folder_of(arena, resolve(arena, path)), W_OK) != 0)
    fail_to_write(path, errno);
}

// Writes the parts and closes the file. Like those below, it returns 0 or an errno.
static int write_parts(int file, const FileWrite *request) {
  if (file < 0) return errno;
  int error = 0;
  for (int part = 0; part < COUNT_OF(request->parts); part++) {
    for (size_t done = 0; done < request->lengths[part] && !error;) {
      ssize_t count = write(file, request->parts[part] + done, request->lengths[part] - done);
      if (count < 0 && errno != EINTR) error = errno;
      if (count > 0) done += (size_t)count;
    }
  }
  return close(file) != 0 && !error ? errno : error;
}

static mode_t mode_for(const char *path) {
  struct stat status;
  if (stat(path, &status) == 0) return status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  mode_t mask = umask(0);
  umask(mask);
  return (S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH) & ~mask;
}

typedef struct {
  const char *target; // null for what is written in place
  Text draft;         // its name
  bool has_draft;
} Replacement;

static int write_draft(const FileWrite *request, Replacement *replacement) {
  int file = mkstemp(replacement->draft.bytes);
  replacement->has_draft = file >= 0;
  // Some file systems have no permissions to set.
  if (file >= 0) (void)fchmod(file, mode_for(replacement->target));
  return write_parts(file, request);
}

// Returns the number of the write that failed, or -1.
static int replace_all(const FileWrite *writes, Replacement *replacements, int count, int *error) {
  for (int i = 0; i < count; i++) {
    *error = replacements[i].target ? write_draft(&writes[i], &replacements[i]) : 0;
    if (*error) return i;
  }
  for (int i = 0; i < count; i++) {
    *error =
        replacements[i].target && rename(replacements[i].draft.bytes, replacements[i].target) != 0
            ? errno
            : 0;
    if (*error) return i;
    replacements[i].has_draft = false;
  }
  return -1;
}

void files_write(Arena *arena, const FileWrite *writes, int count) {
  Replacement *replacements = NEW_ARRAY(arena, Replacement, count);
  console_end_progress();
  for (int i = 0; i < count; i++) {
    const char *path = writes[i].path;
    if (is_replaceable(path)) {
      replacements[i] = (Replacement){resolve(arena, path), .draft = {.arena = arena}};
      text_printf(&replacements[i].draft, "%s.hierc-XXXXXX",
                  text_folder_of(arena, replacements[i].target));
      continue;
    }
    int descriptor = descriptor_of(path);
    int error = write_parts(descriptor >= 0 ? dup(descriptor) : open(path, O_WRONLY), &writes[i]);
    if (error) fail_to_write(path, error);
  }
  // An interrupt waits until no draft is left lying about.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  int error = 0;
  int failed = replace_all(writes, replacements, count, &error);
  for (int i = 0; i < count; i++)
    if (replacements[i].has_draft) unlink(replacements[i].draft.bytes);
  if (failed >= 0) fail_to_write(writes[failed].path, error);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}
