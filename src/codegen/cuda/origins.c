// Line information for profilers. Fusion leaves no one statement behind an instruction, so a line
// of CUDA is credited to the first statement that uses the array that was last mentioned.
#include "codegen/cuda/printer.h"
#include "plan/plan.h"

// NVRTC copies the path into PTX with no escapes, so what would need one there becomes `_`.
static const char *directive(Arena *arena, Span span) {
  Text text = {.arena = arena};
  text_printf(&text, "#line %d \"", span_line(span));
  for (const unsigned char *at = (const unsigned char *)span.source->name; *at; at++)
    text_printf(&text, "%c", *at < ' ' || *at > '~' || *at == '"' || *at == '\\' ? '_' : *at);
  text_add(&text, "\"\n");
  return text_string(&text);
}

static const void *key_of(const Array *array, const Poly *scratch_offset) {
  return array ? (const void *)array : scratch_offset;
}

static void credit(Printer *printer, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = tasks->items[i];
    credit(printer, &task->body);
    if (!task->effect || !task->span.source) continue;
    const char *line = directive(printer->arena, task->span);
    if (!printer->origin) printer->origin = line;
    TermList accesses = task_accesses(task);
    for (int j = 0; j < accesses.count; j++) {
      const Tensor *tensor = accesses.items[j]->read.tensor;
      const void *key = key_of(tensor->array, tensor->scratch_offset);
      if (!table_get_pointer(&printer->origins, key))
        table_put_pointer(&printer->origins, key, line);
    }
  }
}

void origins_begin(Printer *printer, const Group *group) {
  printer->origins = (Table){.arena = printer->arena};
  credit(printer, &group->tasks);
}

void origins_mention(Printer *printer, Address address) {
  if (!printer->origin) return;
  const char *line = table_get_pointer(&printer->origins, key_of(address.array, address.offset));
  if (line) printer->origin = line;
}
