// A convolution with few channels has lines too short for a tile, and reads each of them for every
// tap. Over blocks of its image it is a convolution with more channels and fewer taps. With pairs:
//
//   Y[o, x] = sum[c, s](X[c, x + s] * F[o, c, s])
//
//   X_blocks[x, 2 * c + e] = X[c, 2 * x + e] ?? 0
//   Y[o, 2 * x + p] = sum[c_e, s](X_blocks[x + s, c_e] * F[o, c, 2 * s + e - p]), where F has that
//
// That takes more multiplications, some by zero, so it is priced against the sum as it is written.
// A stride joins the block, and so leaves the copy's rows contiguous.
#include <math.h>

#include "base/integer.h"
#include "plan/analysis/footprint.h"
#include "plan/analysis/tma.h"
#include "plan/choose/cost.h"
#include "plan/passes.h"
#include "plan/rewrite/phases.h"
#include "plan/skeleton/skeleton.h"

enum { MOST_SLIDES = 3, WIDEST_BLOCK = 8, MOST_TAPS = 32 };
enum { ADDED_LAUNCHES = 3 }; // to lower a flag, to copy, and to stand by

// A subscript `stride * position + tap + shift` of the image, and the positions in a block.
typedef struct {
  int dimension;
  Axis position;
  const Symbol *tap;
  int64_t stride, taps, block;
} Slide;

typedef struct {
  Plan *plan;
  const Task *task;
  const Term *sum, *image, *filter; // the last two are its factors
  const Term *read, *element;       // of the image; the element is as the copy holds it
  Slide slides[MOST_SLIDES];
  int count;
  AxisList channels; // the other summed indices
  double outputs;    // the filter's own channels
} Convolution;

// ---- Recognising ----

static bool find_slide(const Convolution *c, Range range, Slide *slide) {
  *slide = (Slide){access_dimension(c->read, range.symbol), .tap = range.symbol, .block = 1};
  if (slide->dimension < 0 || !poly_is_int(range_extent(range), &slide->taps) || slide->taps < 1 ||
      slide->taps > MOST_TAPS)
    return false;
  const Poly *subscript = c->read->read.subscripts[slide->dimension];
  for (int i = 0; i < c->task->axes.count; i++) {
    Axis axis = slide->position = c->task->axes.items[i];
    const Poly *step = poly_coefficient(subscript, axis.symbol);
    if (access_dimension(c->read, axis.symbol) == slide->dimension && step &&
        poly_is_int(step, &slide->stride) && slide->stride >= 1 && slide->stride <= slide->taps &&
        !term_uses(c->filter, axis.symbol))
      return poly_is_host(
          poly_sub(subscript, poly_add(poly_mul(step, axis.symbol->poly), range.symbol->poly)));
  }
  return false;
}

static bool find_element(Convolution *c) {
  const Term *term = c->image;
  if (term->kind == TERM_CAST && type_widened(term->operands.items[0]->type) == term->type)
    term = term->operands.items[0];
  if (padded_read(term) && term_is_constant(term->operands.items[2], 0))
    term = term->operands.items[1];
  if (term->kind == TERM_CAST && type_widened(term->operands.items[0]->type) == term->type)
    term = term->operands.items[0];
  c->element = term;
  c->read = term->kind == TERM_CAST ? term->operands.items[0] : term;
  return c->read->kind == TERM_READ;
}

static bool find_slides(Convolution *c) {
  if (!find_element(c) || c->filter->has_check) return false;
  for (int i = 0; i < c->sum->bound.count; i++) {
    Range range = term_range(c->sum, i);
    Slide slide;
    if (!range_extent(range) || !poly_is_steady(range_extent(range)) ||
        !term_uses(c->read, range.symbol))
      return false;
    if (c->count < MOST_SLIDES && find_slide(c, range, &slide))
      c->slides[c->count++] = slide;
    else
      LIST_PUSH(c->plan->arena, &c->channels, (Axis){range.symbol, range_extent(range)});
  }
  c->outputs = 1;
  for (int i = 0; i < c->task->axes.count && c->count; i++) {
    Axis axis = c->task->axes.items[i];
    if (!poly_is_steady(axis.extent)) return false;
    if (!term_uses(c->read, axis.symbol))
      c->outputs *= (double)class_magnitude(&c->plan->class, axis.extent);
  }
  return c->count > 0;
}

static bool find_convolution(Plan *plan, const Task *task, Convolution *found) {
  TermList sums = term_find(task->effect, TERM_REDUCE);
  if (sums.count != 1) return false;
  const Term *sum = sums.items[0], *body = sum->operands.items[0];
  if (sum->monoid != MONOID_SUM || sum->type != TYPE_F32 || !term_applies(body, OP_MUL) ||
      !term_uses_only(sum, &task->axes) || task->effect->kind != TERM_STORE)
    return false;
  for (int i = 0; i < 2; i++) {
    *found = (Convolution){plan, task, sum, body->operands.items[i],
                           .filter = body->operands.items[1 - i]};
    if (find_slides(found)) return true;
  }
  return false;
}

// The sum with its taps that step backwards through the image counted the other way.
static const Term *flip_taps(const Term *sum, const Term *image) {
  const Term *body = sum->operands.items[0];
  for (int i = 0; i < sum->bound.count; i++) {
    const Symbol *tap = sum->bound.items[i];
    const Poly *taps = range_extent(term_range(sum, i));
    int d = access_dimension(image, tap);
    const Poly *step = d < 0 ? NULL : poly_coefficient(image->read.subscripts[d], tap);
    if (taps && step && poly_equals_int(step, -1))
      body = term_replace_symbol(body, tap, poly_sub(poly_add_int(taps, -1), tap->poly));
  }
  return term_named(term_reduce(MONOID_SUM, term_ranges(sum), body), sum->name);
}

// A transposed convolution leaves out the terms beyond its image's edges. Returns its effect with
// zeros for those pixels instead, which is the same if the filter is finite; or null.
static const Term *as_padded(const Term *effect) {
  TermList sums = term_find(effect, TERM_REDUCE);
  if (sums.count != 1 || sums.items[0]->monoid != MONOID_SUM) return NULL;
  const Term *sum = sums.items[0], *body = sum->operands.items[0];
  const Term *const *parts = body->operands.items;
  if (!term_applies(body, OP_SELECT) || !term_is_constant(parts[2], 0) ||
      !term_applies(parts[1], OP_MUL))
    return NULL;
  for (int i = 0; i < 2; i++) {
    const Term *pixel = parts[1]->operands.items[i], *filter = parts[1]->operands.items[1 - i];
    const Term *read = pixel->kind == TERM_CAST ? pixel->operands.items[0] : pixel;
    if (read->kind != TERM_READ || !window_matches_guard(read, parts[0]) || !term_is_safe(filter))
      continue;
    body = term_binary(OP_MUL, term_select(parts[0], pixel, parts[2]), filter);
    const Term *padded = term_named(term_reduce(MONOID_SUM, term_ranges(sum), body), sum->name);
    return term_replace(effect, sum, flip_taps(padded, read));
  }
  return NULL;
}

// ---- Choosing the blocks ----

// The elements of the image in a block, and the blocks that its positions reach.
static int64_t slide_width(Slide slide) { return slide.stride * slide.block; }
static int64_t slide_reach(Slide slide) {
  return int_ceil_div(slide.stride * (slide.block - 1) + slide.taps, slide_width(slide));
}

// For each position: the greater of multiplying, and fetching the lines of a tile of 256 by 128.
static double guess_seconds(const Convolution *c, int64_t channels) {
  enum { NARROWEST_TILE = 64, TILE_ROWS = 256, TILE_COLUMNS = 128 };
  const Target *target = &c->plan->target;
  int bytes = type_bytes(c->element->type);
  double reach = 1, block = 1;
  for (int i = 0; i < c->count; i++) {
    channels *= slide_width(c->slides[i]);
    reach *= (double)slide_reach(c->slides[i]);
    block *= (double)c->slides[i].block;
  }
  double terms = reach * (double)int_round_up(channels, PANEL_BYTES / 2 / bytes);
  double columns = fmax(c->outputs * block, NARROWEST_TILE);
  double multiplying = 2 * columns / (target->tensor_16_flops * 2 / bytes);
  double fetched = bytes * (ceil(columns / TILE_COLUMNS) + columns / TILE_ROWS);
  return terms / block * fmax(multiplying, cost_of_bytes(target, fetched) / MEASURED.tile_speedup);
}

// Tries each width for the slides from number `first` on. The last dimensions are widened first.
static void choose_blocks(Convolution c, int first, int64_t channels, Convolution *best,
                          double *least) {
  if (first == c.count) {
    double seconds = guess_seconds(&c, channels);
    if (seconds > 0.9 * *least) return;
    *best = c;
    *least = seconds;
    return;
  }
  for (int64_t *block = &c.slides[first].block; *block <= WIDEST_BLOCK; *block *= 2)
    choose_blocks(c, first + 1, channels, best, least);
}

// ---- Rewriting ----

typedef struct {
  Task *copy;
  AxisList lines;   // the channels and the places in a block, which become one index
  RangeList taps;   // over blocks
  PolyList at;      // where the sum reads the copy, but for its last subscript
  Table into_copy;  // the image's subscripts, from the copy's axes
  Table into_taps;  // each old tap, from the new indices
  const Term *mask; // that the filter has that tap
} Blocks;

static void add_slide(const Convolution *c, Slide slide, Task *task, Blocks *blocks) {
  Plan *plan = c->plan;
  Algebra *algebra = plan->algebra;
  const Poly *zero = poly_int(algebra, 0);
  Split split = {slide.position, {0}};
  if (slide.block > 1) split = task_split_axis(plan, task, slide.position, slide.block, slide.tap);
  int64_t width = slide_width(slide), reach = slide_reach(slide);
  Axis block =
      axis_create(slide.position.symbol->name, poly_add_int(split.position.extent, reach - 1));
  Axis place = axis_create(slide.tap->name, poly_int(algebra, width));
  // A schedule must tell it from the place, if no channel joins that.
  Axis tap =
      axis_create(text_format(plan->arena, "%s2", slide.tap->name), poly_int(algebra, reach));
  LIST_PUSH(plan->arena, &blocks->copy->axes, block);
  LIST_PUSH(plan->arena, &blocks->lines, place);
  LIST_PUSH(plan->arena, &blocks->at, poly_add(split.position.symbol->poly, tap.symbol->poly));
  LIST_PUSH(
      plan->arena, &blocks->taps,
      (Range){tap.symbol, term_int(plan->terms, TYPE_I64, 0), term_index(plan->terms, tap.extent)});
  table_put_pointer(&blocks->into_copy, slide.position.symbol, zero);
  table_put_pointer(&blocks->into_copy, slide.tap,
                    poly_add(poly_mul_int(block.symbol->poly, width), place.symbol->poly));
  const Poly *phase = slide.block > 1 ? poly_mul_int(split.phase.symbol->poly, slide.stride) : zero;
  const Poly *old =
      poly_sub(poly_add(poly_mul_int(tap.symbol->poly, width), place.symbol->poly), phase);
  table_put_pointer(&blocks->into_taps, slide.tap, old);
  blocks->mask = term_binary(OP_AND, blocks->mask,
                             term_is_within(plan->terms, old, poly_int(algebra, slide.taps)));
}

static bool is_position(const Convolution *c, const Symbol *index) {
  for (int i = 0; i < c->count; i++)
    if (c->slides[i].position.symbol == index) return true;
  return false;
}

// A schedule that has a line for it asks for the rewrite.
static const char *name_of_copy(const Convolution *c) {
  return text_format(c->plan->arena, "%s_blocks", c->read->read.tensor->name);
}

// Fills in the task that makes the copy, and returns its tensor. Lines are padded to whole runs.
static Tensor *fill_copy(const Convolution *c, Blocks *blocks, const Symbol *loop) {
  Plan *plan = c->plan;
  Task *copy = blocks->copy;
  Table parts = {.arena = plan->arena};
  Axis line = axes_merge(&blocks->lines, &parts);
  int run = WIDEST_ACCESS / type_bytes(c->element->type);
  Axis padded =
      axis_create(line.symbol->name, poly_mul_int(poly_ceil_div_int(line.extent, run), run));
  const Term *read = term_substitute(c->read, &blocks->into_copy);
  const Term *is_inside = term_int(plan->terms, TYPE_BOOL, true);
  for (int i = 0; i < c->count; i++) {
    int d = c->slides[i].dimension;
    is_inside = term_binary(
        OP_AND, is_inside,
        term_is_within(plan->terms, read->read.subscripts[d], read->read.tensor->dims[d]));
  }
  const Term *zero = term_int(plan->terms, c->element->type, 0);
  const Term *value = term_select(is_inside, term_cast(read, c->element->type), zero);
  const Poly *dims[MAX_RANK], *subscripts[MAX_RANK];
  int rank = copy->axes.count + 1;
  for (int d = 0; d < rank - 1; d++) {
    dims[d] = copy->axes.items[d].extent;
    subscripts[d] = copy->axes.items[d].symbol->poly;
  }
  dims[rank - 1] = padded.extent;
  subscripts[rank - 1] = axes_number(plan->algebra, &blocks->lines);
  for (int i = 0; i < blocks->lines.count; i++)
    LIST_PUSH(plan->arena, &copy->axes, blocks->lines.items[i]);
  Tensor *tensor = plan_add_tensor(plan, name_of_copy(c), c->element->type, dims, rank);
  tensor->loop = loop;
  copy->effect = term_store(term_read(plan->terms, tensor, subscripts), value);
  return tensor;
}

// Returns the task that makes the copy, which is not yet among the plan's statements.
static Task *rewrite(const Convolution *c, Task *task, const Symbol *loop) {
  Plan *plan = c->plan;
  Arena *arena = plan->arena;
  Blocks blocks = {NEW(arena, Task), c->channels, .into_copy = {.arena = arena},
                   .into_taps = {.arena = arena}, .mask = term_int(plan->terms, TYPE_BOOL, true)};
  LIST_DETACH(&blocks.lines);
  for (int i = 0; i < task->axes.count; i++) {
    Axis axis = task->axes.items[i];
    if (!term_uses(c->read, axis.symbol) || is_position(c, axis.symbol)) continue;
    LIST_PUSH(arena, &blocks.copy->axes, axis);
    LIST_PUSH(arena, &blocks.at, axis.symbol->poly);
  }
  for (int i = 0; i < c->count; i++) add_slide(c, c->slides[i], task, &blocks);
  Tensor *tensor = fill_copy(c, &blocks, loop);

  Table parts = {.arena = arena};
  Axis line = axes_merge(&blocks.lines, &parts);
  LIST_PUSH(arena, &blocks.at, line.symbol->poly);
  LIST_PUSH(arena, &blocks.taps,
            (Range){line.symbol, term_int(plan->terms, TYPE_I64, 0),
                    term_index(plan->terms, line.extent)});
  const Term *image = term_read(plan->terms, tensor, blocks.at.items);
  const Term *filter = term_select(blocks.mask, term_substitute(c->filter, &blocks.into_taps),
                                   term_int(plan->terms, TYPE_F32, 0));
  const Term *body =
      term_binary(OP_MUL, term_cast(image, TYPE_F32), term_substitute(filter, &parts));
  task->effect = term_replace(task->effect, term_find(task->effect, TERM_REDUCE).items[0],
                              term_reduce(MONOID_SUM, blocks.taps, body));
  task_merge_channels(plan, task, image);
  return blocks.copy;
}

// ---- The whole ----

// For each position, with each tap's channels on a line of their own.
static double guess_as_written(Convolution c, int64_t channels) {
  for (int i = 0; i < c.count; i++) c.slides[i].stride = 1;
  return guess_seconds(&c, channels);
}

// Whether the guessed saving could repay the copy's launch, and those that look for infinities.
static bool may_gain(const Convolution *written, const Convolution *blocked, int64_t channels) {
  Plan *plan = written->plan;
  const Poly *results = axes_points(plan->algebra, &written->task->axes);
  double saved =
      (guess_as_written(*written, channels) - guess_seconds(blocked, channels)) / written->outputs;
  if (written->outputs <= 1 || saved <= 0 || poly_overflowed(results)) return false;
  double fewest = fmin(ADDED_LAUNCHES * MEASURED.launch_seconds / saved, 0x1p60);
  return !class_at_most(&plan->class, results, int_ceil_power_of_two((int64_t)fewest));
}

static const Term *raise_unless_finite(const Term *flag, const Term *value) {
  Terms *terms = flag->terms;
  const Term *size = term_unary(OP_ABS, term_cast(value, TYPE_F32));
  const Term *is_finite = term_binary(OP_LESS, size, term_constant(terms, type_highest(TYPE_F32)));
  return term_when(term_unary(OP_NOT, is_finite),
                   term_store(flag, term_int(terms, TYPE_BOOL, true)));
}

static void test_filter(Insertion *at, const Convolution *c, const Term *flag) {
  AxisList axes = {0};
  const Term *filter = c->filter;
  for (int i = 0; i < c->task->axes.count; i++)
    if (term_uses(filter, c->task->axes.items[i].symbol))
      LIST_PUSH(at->plan->arena, &axes, c->task->axes.items[i]);
  for (int i = 0; i < c->sum->bound.count; i++) {
    Range range = term_range(c->sum, i);
    Axis axis = axis_create(range.symbol->name, range_extent(range));
    LIST_PUSH(at->plan->arena, &axes, axis);
    filter = term_replace_symbol(filter, range.symbol, axis.symbol->poly);
  }
  insert_task(at, flag->read.tensor->name, c->task->span, axes, raise_unless_finite(flag, filter));
}

// A zero of the filter must not meet an infinity or a NaN. The copy looks for one, and if it finds
// any, a last task stores the statement's results again as it was written. Returns that flag.
static const Term *add_copy(Insertion *at, const Task *written, const Task *copy) {
  Plan *plan = at->plan;
  Terms *terms = plan->terms;
  Tensor *unfit = plan_add_tensor(plan, text_format(plan->arena, "%s_unfit", written->name),
                                  TYPE_BOOL, NULL, 0);
  unfit->loop = at->loop;
  const Term *flag = term_read(terms, unfit, NULL);
  const Term *lowering = term_store(flag, term_int(terms, TYPE_BOOL, false));
  const Term *raising = raise_unless_finite(flag, copy->effect->operands.items[0]);
  Span span = written->span;
  insert_task(at, unfit->name, span, (AxisList){0}, lowering);
  insert_task(at, task_target(copy)->name, span, copy->axes, copy->effect);
  insert_task(at, unfit->name, span, copy->axes, raising);
  const char *name = plan_unique_name(plan, text_format(plan->arena, "%s_rest", written->name));
  at->after = plan_add_task(plan, name, span);
  at->after->axes = written->axes;
  at->after->effect = term_when(flag, written->effect);
  at->after->is_fallback = at->after->is_literal = true;
  return flag;
}

static void convolve_task(Insertion *at, Task *task) {
  Plan *plan = at->plan;
  Convolution written, best;
  if (!task->effect->has_reduction || term_reads(task->effect, task_target(task))) return;
  const Term *padded = as_padded(task->effect);
  Task plain = *task;
  if (padded) plain.effect = padded;
  if (!find_convolution(plan, &plain, &written)) return;
  const Pin *pin = pins_find(at->context, task);
  bool is_wanted = pins_find(at->context, &(Task){.name = name_of_copy(&written), .ordinal = 1});
  if (pin && knobs_get(&pin->knobs, KNOB_UNIT, NULL, -1) == UNIT_SIMT && !is_wanted) return;
  int64_t channels = class_estimate(&plan->class, axes_points(plan->algebra, &written.channels));
  best = written;
  choose_blocks(written, 0, channels, &best, &(double){INFINITY});
  if (!is_wanted && !may_gain(&written, &best, channels)) return;
  double as_written = contract_estimate(plan, task);
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Task blocked = plain;
  Task *copy = rewrite(&best, &blocked, at->loop);
  double seconds = contract_estimate(plan, &blocked) + cost_of_copy(plan, task_target(copy)) +
                   (ADDED_LAUNCHES - 1) * MEASURED.launch_seconds;
  if (isinf(seconds) || (!is_wanted && (isinf(as_written) || seconds > 0.9 * as_written))) {
    plan_roll_back(plan, checkpoint);
    return;
  }
  const Term *flag = add_copy(at, task, copy);
  if (padded) test_filter(at, &written, flag);
  *task = blocked;
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "%s has few channels, so it is taken over blocks of %s, in %s.", task->name,
                    written.read->read.tensor->name, task_target(copy)->name);
}

void convolve_blocks(Plan *plan, const Pins *pins, TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) plan_insert_tasks(plan, tasks, convolve_task, pins);
}
