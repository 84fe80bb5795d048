// From a Program's statements to tasks.
#include "plan/passes.h"
#include "plan/rewrite/translate/translator.h"

void translate_clear(Plan *plan, Tensor *tensor, Span span, TaskList *tasks) {
  const char *name = plan_unique_name(plan, text_format(plan->arena, "%s_zero", tensor->name));
  const Term *place;
  Task *task = plan_add_whole_task(plan, name, span, tensor, &place);
  task->effect = term_store(place, term_int(plan->terms, tensor->type, 0));
  LIST_PUSH(plan->arena, tasks, task);
}

// Each output is cleared just before the first statement that touches it, so that the clearing
// stands beside the task that can absorb it.
static void clear_outputs(Plan *plan, const TensorList *touched, Table *cleared, TaskList *tasks) {
  for (int i = 0; i < touched->count; i++) {
    Tensor *tensor = touched->items[i];
    if (!tensor->array || tensor->array->role != ARRAY_OUTPUT || table_get_pointer(cleared, tensor))
      continue;
    table_put_pointer(cleared, tensor, tensor);
    translate_clear(plan, tensor, tensor->array->span, tasks);
  }
}

TaskList translate_block(Translator *translator, const StatementList *statements) {
  Plan *plan = translator->plan;
  TaskList tasks = {0};
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    switch (statement->kind) {
    case STATEMENT_DECLARE:
      translate_clear(plan, translate_array(translator, statement->declare), statement->span,
                      &tasks);
      break;
    case STATEMENT_STORE: translate_store(translator, statement, &tasks); break;
    case STATEMENT_FOR: translate_loop(translator, statement, &tasks); break;
    }
  }
  return tasks;
}

TaskList translate_program(Plan *plan, Diagnostics *diagnostics) {
  Arena *arena = plan->arena;
  const Program *program = plan->program;
  Translator translator = {
      .plan = plan,
      .diagnostics = diagnostics,
      .values = NEW_ARRAY(arena, const Term *, program->vars.count),
      .origins = NEW_ARRAY(arena, const Poly *, program->vars.count),
      .tensors = NEW_ARRAY(arena, Tensor *, program->arrays.count),
      .derived = {.arena = arena},
      .around = {.is_regular = true, .points = 1},
  };
  for (int i = 0; i < program->arrays.count; i++)
    table_put_name(&plan->tensor_names, program->arrays.items[i]->name, NEW(arena, int));
  translate_signature(&translator);
  for (int i = 0; i < plan->class.facts.count; i++)
    LIST_PUSH(arena, &translator.around.facts, plan->class.facts.items[i]);

  TaskList body = translate_block(&translator, &program->body);
  translate_limit_points(&translator, NULL);
  TaskList tasks = {0};
  Table cleared = {.arena = arena};
  for (int i = 0; i < body.count; i++) {
    TensorList touched = task_tensors(arena, body.items[i]);
    clear_outputs(plan, &touched, &cleared, &tasks);
    LIST_PUSH(arena, &tasks, body.items[i]);
  }
  clear_outputs(plan, &plan->tensors, &cleared, &tasks);
  return tasks;
}
