// Follows imports depth first. A file is known by its device and inode, so it counts once by
// whichever paths and links it is reached.
#include "frontend/files.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "frontend/limits.h"

typedef struct {
  Arena *arena;
  Diagnostics *diagnostics;
  Files *files;
  Table known;        // by Identity: the File
  LIST(File *) chain; // those being loaded, each imported by the one before
  size_t bytes;
} Loader;

typedef struct {
  uint64_t device, inode;
} Identity;

File *file_create(Arena *arena, const Source *source) {
  File *file = NEW(arena, File);
  Table empty = {.arena = arena};
  *file = (File){source, .imports = empty, .values = empty, .callables = empty, .kernels = empty};
  return file;
}

// ---- Paths ----

static const char *path_within(Arena *arena, const char *folder, const char *path) {
  size_t length = strlen(folder);
  if (path[0] == '/' || length == 0 || text_equal(folder, "./")) return path;
  return text_format(arena, "%s%s%s", folder, folder[length - 1] == '/' ? "" : "/", path);
}

// ---- Reading ----

static void report_unreadable(Loader *loader, Name import, const char *path, const char *reason) {
  diagnostics_error(loader->diagnostics, import.span, "cannot import '%s': %s", path, reason);
}

// A pipe or a device might never end, so only a plain file is opened.
static bool find_file(Loader *loader, Name import, const char *path, struct stat *status) {
  if (stat(path, status) == 0) {
    if (!S_ISREG(status->st_mode)) report_unreadable(loader, import, path, "it is not a file");
    return S_ISREG(status->st_mode);
  }
  report_unreadable(loader, import, path, strerror(errno));
  if (stat(text_format(loader->arena, "%s.hd", path), status) == 0)
    diagnostics_help(loader->diagnostics, "did you mean \"%s.hd\"?", import.text);
  else if (import.text[0] != '/')
    diagnostics_help(loader->diagnostics, "the path is relative to the file that imports it");
  return false;
}

static bool is_within_limits(Loader *loader, Name import, size_t length) {
  if (loader->chain.count > MAX_IMPORT_DEPTH)
    diagnostics_error(loader->diagnostics, import.span, "imports are nested more than %d deep",
                      MAX_IMPORT_DEPTH);
  else if (loader->known.count == MAX_IMPORTS)
    diagnostics_error(loader->diagnostics, import.span, "more than %d files are imported",
                      MAX_IMPORTS);
  else if (loader->bytes + length > MAX_SOURCE_BYTES)
    diagnostics_error(loader->diagnostics, import.span,
                      "with this file, the source is larger than the limit of %d MiB",
                      MAX_SOURCE_BYTES >> 20);
  else
    return true;
  return false;
}

// Nothing is allocated while the file is open, since running out of memory unwinds.
static Source *read_source(Loader *loader, Name import, const char *path, size_t length) {
  char *text = arena_alloc(loader->arena, length + 1, 1);
  FILE *stream = fopen(path, "rbe");
  if (stream) length = fread(text, 1, length, stream);
  int error = !stream || ferror(stream) ? errno : 0;
  if (stream) (void)fclose(stream);
  if (error) {
    report_unreadable(loader, import, path, strerror(error));
    return NULL;
  }
  Source *source = NEW(loader->arena, Source);
  *source = (Source){path,
                     text,
                     length,
                     text_folder_of(loader->arena, path),
                     .number = loader->files->sources->count,
                     .is_imported = true};
  return source;
}

// ---- Following imports ----

static void report_cycle(Loader *loader, Name import, const File *again) {
  int first = 0;
  while (loader->chain.items[first] != again) first++;
  Text cycle = {.arena = loader->arena};
  for (int i = first; i < loader->chain.count; i++)
    text_printf(&cycle, "%s imports ", loader->chain.items[i]->source->name);
  diagnostics_error(loader->diagnostics, import.span, "these imports form a cycle: %s%s",
                    text_string(&cycle), again->source->name);
  diagnostics_help(loader->diagnostics, "move what the files share to one that imports neither");
}

static bool load(Loader *loader, File *file);

// Null after an error.
static File *follow(Loader *loader, const Source *importer, Name import) {
  if (!importer->folder) {
    report_unreadable(loader, import, import.text, "this source is not a file, and has no folder");
    diagnostics_help(loader->diagnostics,
                     "name one, with hierc's --import-dir or the library's option import_dir");
    return NULL;
  }
  const char *path = path_within(loader->arena, importer->folder, import.text);
  struct stat status;
  if (!find_file(loader, import, path, &status)) return NULL;
  Identity identity = {status.st_dev, status.st_ino};
  File *file = table_get(&loader->known, &identity, sizeof identity);
  if (file && LIST_HAS(&loader->chain, file)) {
    report_cycle(loader, import, file);
    return NULL;
  }
  if (file) return file;
  if (!is_within_limits(loader, import, (size_t)status.st_size)) return NULL;
  const Source *source = read_source(loader, import, path, (size_t)status.st_size);
  if (!source) return NULL;
  LIST_PUSH(loader->arena, &loader->files->imports.files, source);
  file = file_create(loader->arena, source);
  table_put(&loader->known, &identity, sizeof identity, file);
  return load(loader, file) ? file : NULL;
}

static bool load_imports(Loader *loader, File *file, const DeclarationList *declarations) {
  for (int i = 0; i < declarations->count; i++) {
    const Declaration *declaration = declarations->items[i];
    if (declaration->kind != DECLARATION_IMPORT) continue;
    const File *imported = follow(loader, file->source, declaration->name);
    if (!imported) return false;
    table_put_pointer(&file->imports, declaration, imported);
    LIST_PUSH(loader->arena, &loader->files->imports.links, imported->source->number);
  }
  return true;
}

static bool load(Loader *loader, File *file) {
  Arena *arena = loader->arena;
  Files *files = loader->files;
  LIST_PUSH(arena, files->sources, file->source);
  loader->bytes += file->source->length;
  DeclarationList declarations = {0};
  LIST_PUSH(arena, &loader->chain, file);
  if (!syntax_parse(arena, file->source, PARSE_FILE, loader->diagnostics, &declarations) ||
      !load_imports(loader, file, &declarations))
    return false;
  loader->chain.count--;
  file->first = files->declarations.count;
  for (int i = 0; i < declarations.count; i++) {
    LIST_PUSH(arena, &files->declarations, declarations.items[i]);
    LIST_PUSH(arena, &files->owners, file);
  }
  file->end = files->declarations.count;
  return true;
}

bool files_load(Arena *arena, const Source *root, Diagnostics *diagnostics, Files *files) {
  *files = (Files){.root = file_create(arena, root), .sources = NEW(arena, SourceList)};
  return load(&(Loader){arena, diagnostics, files, .known.arena = arena}, files->root);
}
