// Errors and growable structs, at the boundary between the caller and the library.
#include "api/handle.h"

enum { MOST_CHOICES_SHOWN = 12 };

const char *hier_version(void) { return HIER_VERSION; }

const char *hier_error_message(void) { return failure_message(); }

static void list_names(Text *out, const char *const *names, int count) {
  for (int i = 0; i < count && i < MOST_CHOICES_SHOWN; i++)
    text_printf(out, "%s%s", i ? ", " : "", names[i]);
  if (count > MOST_CHOICES_SHOWN) text_add(out, ", ...");
}

hier_status handle_unit(const hier_kernel *kernel, const Unit **unit) {
  if (!kernel) return FAIL(HIER_ERROR_USAGE, "the kernel is null");
  if (kernel->units.count > 1)
    return FAIL(HIER_ERROR_USAGE,
                "the source has %d kernels ('%s', '%s'%s); choose one when compiling it",
                kernel->names.count, kernel->names.items[0], kernel->names.items[1],
                kernel->names.count > 2 ? ", ..." : "");
  *unit = &kernel->units.items[0];
  return HIER_OK;
}

hier_status handle_fail(const hier_kernel *kernel, hier_status status,
                        const Diagnostics *diagnostics) {
  Text text = {.arena = diagnostics->arena};
  const Diagnostic *first = diagnostics->list.items;
  if (diagnostics->error_count == 1 && first->severity == SEVERITY_ERROR && !first->span.source) {
    // An error with no place in the source is a plain sentence, like every other failure.
    for (int i = 0; i < diagnostics->list.count && !first[i].span.source; i++)
      text_printf(&text, "%s%s", i ? "; " : "", first[i].message);
  } else {
    diagnostics_render(diagnostics, &text, kernel->in_colour);
  }
  while (text.length && text.bytes[text.length - 1] == '\n') text.length--;
  return FAIL(status, "%.*s", (int)text.length, text_string(&text));
}

hier_status handle_fail_interpreting(const hier_kernel *kernel, InterpStatus status,
                                     const Diagnostics *diagnostics) {
  switch (status) {
  case INTERP_OK: return HIER_OK;
  case INTERP_OUT_OF_BOUNDS: return handle_fail(kernel, HIER_ERROR_BOUNDS, diagnostics);
  case INTERP_OUT_OF_MEMORY: return FAIL_OUT_OF_MEMORY();
  case INTERP_STOPPED: return FAIL_STOPPED();
  case INTERP_TOO_LARGE: break;
  }
  return FAIL(HIER_ERROR_ARGUMENTS, "at these sizes the interpreter cannot compute even one "
                                    "element in reasonable time; check at smaller ones");
}

hier_status handle_fail_unknown(Arena *arena, const char *complaint, const char *name,
                                const char *const *choices, int count) {
  const char *closest = spelling_closest(name, choices, count);
  if (closest)
    return FAIL(HIER_ERROR_USAGE, "%s '%s'; did you mean '%s'?", complaint, name, closest);
  Text text = {.arena = arena};
  list_names(&text, choices, count);
  return FAIL(HIER_ERROR_USAGE, "%s '%s'; it has %s", complaint, name,
              count ? text_string(&text) : "none");
}

// No struct of ours will ever be this large, so such a size was never set. Nor is any as small as a
// pointer, whose size is easily given by mistake.
enum { LARGEST_STRUCT = 4096 };

static hier_status read_struct_size(const void *theirs, const char *name, size_t *size) {
  memcpy(size, theirs, sizeof *size);
  if (*size > sizeof(void *) && *size <= LARGEST_STRUCT) return HIER_OK;
  return FAIL(HIER_ERROR_USAGE, "struct_size is %zu; set it to sizeof(%s)", *size, name);
}

hier_status handle_read_struct(void *ours, size_t size, const void *theirs, const char *name) {
  size_t their_size = 0;
  TRY(read_struct_size(theirs, name, &their_size));
  for (size_t i = size; i < their_size; i++)
    if (((const char *)theirs)[i])
      return FAIL(HIER_ERROR_USAGE, "a member of %s is set that libhierrt %s does not know", name,
                  HIER_VERSION);
  if (their_size < size) memset(ours, 0, size);
  memcpy(ours, theirs, their_size < size ? their_size : size);
  return HIER_OK;
}

hier_status handle_write_struct(void *theirs, const void *ours, size_t size, const char *name) {
  size_t their_size = 0;
  TRY(read_struct_size(theirs, name, &their_size));
  memset(theirs, 0, their_size);
  memcpy(theirs, ours, their_size < size ? their_size : size);
  memcpy(theirs, &their_size, sizeof their_size);
  return HIER_OK;
}
