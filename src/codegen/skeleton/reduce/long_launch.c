// The launches in which warps take the parts of long rows (plan/skeleton/reduce/long_rows.h). There
// is one for each sweep, and the last finishes the rows.
#include "codegen/skeleton/reduce/reduction.h"

// A row of one part passes nothing between launches: the last does all its sweeps.
static void settle_earlier_levels(Reduction *r, int end, const Value *is_whole) {
  for (r->level = 0; r->level < end; r->level++) {
    if (row_program_sweeps(r->program, r->level)) {
      reduction_declare_level(r);
      build_if(r->b, value_unary(r->b, OP_NOT, is_whole));
      reduction_gather_level(r, 0, r->sweep.parts);
      build_else(r->b);
      reduction_sweep_level(r);
      build_end(r->b);
    }
    reduction_settle_level(r);
  }
}

static void run_long_part(Reduction *r, const LongPart *part, int level, bool is_last) {
  Builder *b = r->b;
  const Value *is_whole = value_less(b, r->sweep.parts, build_int(b, 2));
  build_if(b, is_last ? value_int(b, TYPE_BOOL, true) : value_unary(b, OP_NOT, is_whole));
  reduction_compute_values(r, -1);
  settle_earlier_levels(r, level, is_last ? is_whole : value_int(b, TYPE_BOOL, false));
  reduction_declare_level(r);
  reduction_sweep_level(r);
  if (is_last) {
    build_if(b, is_whole);
    reduction_finish_row(*r, part->owns_row, false);
    build_else(b);
  }
  reduction_publish_level(r, r->sweep.part);
  if (is_last) {
    build_if(b, long_part_is_last(part, r->sweep.parts));
    reduction_finish_row(*r, part->owns_row, true);
    build_end(b);
    build_end(b);
  }
  build_end(b);
}

static void store_long_part(Reduction *r, const LongPart *part) {
  build_if(r->b, part->owns_row);
  reduction_store_results(r);
  build_end(r->b);
}

static void lower_long_launch(const Lowering *lowering, const LongRows *rows, int level,
                              bool is_last) {
  Scope *scope = lowering_begin_kernel(lowering, long_rows_kernel_shape(lowering->plan, rows));
  Builder *b = scope_builder(scope);
  Reduction r = {&rows->reduce, &rows->reduce.program, b,
                 .owns_row = value_int(b, TYPE_BOOL, true)};
  reduction_create_states(&r);
  reduction_let_see_other_blocks(&r, scope);
  Group warp = {.tiling = rows->tiling, .layout = rows->layout};
  r.tile = row_tile_create(scope, &warp, &r.program->space, 1, build_int(b, 0));
  LongPart part = long_part_open(scope, rows);
  r.tile = row_tile_at_row(&r.tile, part.row);
  r.first_part = part.first;
  r.seat = part.lane;
  r.sweep = sweep_create(&r.tile, r.plan, part.part);
  RowLength length = long_rows_measure(scope, rows, r.sweep.start, r.sweep.end);
  build_if(b, length.is_long);
  if (rows->dimension) r.dimension = scope_poly(scope, rows->dimension);
  r.sweep.parts = long_part_count(&part, length.points);
  if (r.program->folds.count)
    run_long_part(&r, &part, level, is_last);
  else
    store_long_part(&r, &part);
  build_end(b);
  build_end(b);
  lowering_end_kernel(lowering, scope);
}

void reduce_lower_long_rows(const Lowering *lowering, const LongRows *rows) {
  const RowProgram *program = &rows->reduce.program;
  if (!program->folds.count) {
    lower_long_launch(lowering, rows, 0, true);
    return;
  }
  int last = row_program_last_sweep(program);
  for (int level = 0; level <= last; level++)
    if (row_program_sweeps(program, level)) lower_long_launch(lowering, rows, level, level == last);
}
