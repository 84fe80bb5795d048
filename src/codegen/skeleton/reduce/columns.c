#include "codegen/skeleton/reduce/columns.h"

static bool are_held(const Columns *columns) {
  return columns->plan->residence == RESIDENCE_REGISTERS;
}

// ---- The partial results ----

static void fetch(const Columns *columns, const Poly *column) {
  Builder *b = columns->tile.b;
  Patch patch = row_tile_columns(&columns->tile, column);
  Scope *scope = patch_open(&patch);
  for (int i = 0; i < columns->count; i++) {
    const ColumnFold *fold = &columns->folds[i];
    build_store(b, columns->sums[i].total, lower_term(scope, fold->partial));
    if (fold->pending) build_store(b, columns->sums[i].pending, lower_term(scope, fold->pending));
  }
  patch_close(&patch);
}

static void publish_one(const Columns *columns, const Poly *column, const ColumnFold *fold,
                        const Term *place, const Value *value) {
  Patch patch = row_tile_columns(&columns->tile, column);
  scope_bind_value(patch.scope, fold->handle, value);
  patch_run(&patch, TERMS(term_store(place, fold->handle)));
}

static void publish(const Columns *columns, const Poly *column) {
  for (int i = 0; i < columns->count; i++) {
    const ColumnFold *fold = &columns->folds[i];
    publish_one(columns, column, fold, fold->partial, columns->sums[i].total);
    if (fold->pending) publish_one(columns, column, fold, fold->pending, columns->sums[i].pending);
  }
}

static void publish_whole_row(const Columns *columns) {
  const RowTile *tile = &columns->tile;
  Range column = tile->space->column;
  const Poly *at = build_for(tile->b, column.symbol->name, tile->thread_column,
                             range_extent(column), tile->step, UNROLL_NEVER);
  publish(columns, poly_add(at, tile->slot_column));
  build_end(tile->b);
}

// ---- Folding ----

Columns columns_begin(const RowTile *tile, const ReducePlan *plan) {
  Builder *b = tile->b;
  int count = plan->program.column_folds.count;
  Columns columns = {*tile, plan, plan->program.column_folds.items,
                     NEW_ARRAY(builder_arena(b), LongSum, count), count};
  const Poly *first_team = poly_mul_int(build_block_index(b, 0), tile->team.seats);
  scope_bind_index(tile->scope, plan->team, poly_add(first_team, tile->team.seat));
  for (int i = 0; i < count; i++) {
    const ColumnFold *fold = &columns.folds[i];
    Accumulator total =
        accumulator_declare(b, fold->name, fold->monoid, fold->body->type, tile->column_slots);
    columns.sums[i] = long_sum_begin(b, total.partial.value, tile->column_slots,
                                     plan->compensates_columns && column_fold_rounds(fold));
  }
  if (!are_held(&columns)) publish_whole_row(&columns);
  return columns;
}

static void fold_stretch(Stretch *stretch, void *context) {
  const Columns *columns = context;
  Builder *b = columns->tile.b;
  if (!are_held(columns)) fetch(columns, stretch->column);
  Scope *scope = patch_open(&stretch->patch);
  for (int i = 0; i < columns->count; i++)
    partial_combine(b, columns->folds[i].monoid, (Partial){columns->sums[i].pending, NULL},
                    (Partial){lower_term(scope, columns->folds[i].body), NULL}, false);
  patch_close(&stretch->patch);
  for (int i = 0; i < columns->count; i++)
    long_sum_carry(b, columns->sums[i], columns->tile.column_slots);
  if (!are_held(columns)) publish(columns, stretch->column);
}

void columns_fold(Columns *columns, Sweep *sweep) {
  Builder *b = columns->tile.b;
  TermList bodies = {0};
  for (int i = 0; i < columns->count; i++)
    LIST_PUSH(builder_arena(b), &bodies, columns->folds[i].body);
  build_blank_line(b);
  sweep_run(sweep, bodies, fold_stretch, columns);
}

void columns_end(const Columns *columns) {
  const RowTile *tile = &columns->tile;
  if (!are_held(columns)) return;
  build_blank_line(tile->b);
  publish(columns, poly_add(tile->thread_column, tile->slot_column));
}
