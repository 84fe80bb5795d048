#include "plan/analysis/box.h"

static BoxSide side_of(const Task *task, const Poly *subscript) {
  for (int i = 0; i < task->axes.count; i++) {
    const Axis *axis = &task->axes.items[i];
    const Poly *coefficient =
        poly_uses(subscript, axis->symbol) ? poly_coefficient(subscript, axis->symbol) : NULL;
    int64_t step;
    if (coefficient && poly_is_int(coefficient, &step) && (step > 0 || step == -1))
      return (BoxSide){axis, step, poly_sub(subscript, poly_mul_int(axis->symbol->poly, step))};
  }
  return (BoxSide){NULL, 1, subscript};
}

bool task_stores_box(const Task *task, BoxSide *sides) {
  if (!task->effect || task->effect->kind != TERM_STORE || task->effect->store.is_atomic)
    return false;
  const Term *place = task->effect->store.place;
  SymbolList used = {0};
  for (int d = 0; d < place->read.tensor->rank; d++) {
    BoxSide side = sides[d] = side_of(task, place->read.subscripts[d]);
    if (!poly_is_host(side.start) || (side.axis && LIST_HAS(&used, side.axis->symbol)))
      return false;
    if (side.axis) LIST_PUSH(term_arena(place), &used, side.axis->symbol);
  }
  return used.count == task->axes.count;
}

// Adds the conditions under which the side reaches the subscript, and returns its axis's value.
static const Poly *locate(Terms *terms, BoxSide side, const Poly *subscript, TermList *conditions) {
  Algebra *algebra = subscript->algebra;
  Arena *arena = algebra_arena(algebra);
  const Poly *position = poly_sub(side.start, subscript);
  if (side.step > 0)
    position = poly_sub(poly_div_int(subscript, side.step), poly_div_int(side.start, side.step));
  if (side.step > 1) {
    const Poly *phase = poly_mod_int(subscript, side.step);
    const Poly *own = poly_mod_int(side.start, side.step);
    LIST_PUSH(arena, conditions, term_less(terms, poly_add_int(own, -1), phase));
    LIST_PUSH(arena, conditions, term_less(terms, phase, poly_add_int(own, 1)));
  }
  LIST_PUSH(arena, conditions, term_less(terms, poly_int(algebra, -1), position));
  LIST_PUSH(arena, conditions,
            term_less(terms, position, side.axis ? side.axis->extent : poly_int(algebra, 1)));
  return position;
}

BoxElement task_box_element(const Task *task, const Term *element) {
  BoxSide sides[MAX_RANK] = {0};
  task_stores_box(task, sides);
  Table positions = {.arena = term_arena(element)};
  TermList conditions = {0};
  for (int d = 0; d < element->read.tensor->rank; d++) {
    const Poly *position =
        locate(element->terms, sides[d], element->read.subscripts[d], &conditions);
    if (sides[d].axis) table_put_pointer(&positions, sides[d].axis->symbol, position);
  }
  return (BoxElement){conditions, term_substitute(task->effect->operands.items[0], &positions)};
}

const char *box_side_name(Arena *arena, int dimension) {
  return text_format(arena, "dim%d", dimension);
}

const Term *task_widen_box(Task *task) {
  BoxSide sides[MAX_RANK] = {0};
  task_stores_box(task, sides);
  Tensor *target = task_target(task);
  Arena *arena = term_arena(task->effect);
  AxisList axes = {0};
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < target->rank; d++) {
    const char *name = sides[d].axis ? sides[d].axis->symbol->name : box_side_name(arena, d);
    Axis axis = axis_create(name, target->dims[d]);
    LIST_PUSH(arena, &axes, axis);
    subscripts[d] = axis.symbol->poly;
  }
  task->axes = axes;
  return term_read(task->effect->terms, target, subscripts);
}
