// How a program uses each of its sizes and scalars, and so which of their values are worth building
// into the code. Loops then unroll and divisions are shifts, but each value costs a compilation, so
// only what gives the work its structure is built in: such things seldom vary between calls.
#include "plan/rewrite/translate/translator.h"

typedef enum {
  USE_IN_INDEX = 1,    // within a subscript, a range or a dimension
  USE_STRUCTURAL = 2,  // it sets a reduction's length, a stride or a window's padding
  USE_AS_SIDE = 4,     // it is both of the last two dimensions of a batch of matrices
  USE_IN_NEST = 8,     // it sets the length of a reduction that holds another, or stands in one
  USE_IN_TARGET = 16,  // within a subscript of a store
  USE_IN_LOOP = 32,    // it sets the length of a reduction within a loop
  USE_AS_WINDOW = 64,  // it is an index that slides past another, or sets the length of one
  USE_AS_RESULT = 128, // it is the length of a free index
  USE_AS_TRIPS = 256,  // it is the length of a loop
  USE_REDUCED = 512,   // of an index: a reduction runs over it
  USE_AS_TABLE = 1024, // it sets the length of a reduction over a table that all points share
  USE_IN_PAIRS = 2048, // it sets the length of a row in which every element meets every other
} Use;

typedef struct {
  Arena *arena;
  // By Var.id: its uses; for an index, those that its length has been given; and zeros to work in.
  unsigned *uses, *length_uses;
  double *weights;
  unsigned place; // USE_IN_LOOP within one
} Finder;

// ---- Index expressions ----

static const Expr *without_casts(const Expr *expr) {
  while (expr->kind == EXPR_CAST) expr = expr->cast;
  return expr;
}

static int operand_count(const Expr *expr) {
  return expr->kind == EXPR_APPLY ? op_info(expr->apply.op)->arity : 0;
}

static bool is_counter(const Var *var) { return var->kind == VAR_INDEX || var->kind == VAR_LOOP; }

// Whether an index or a loop's variable stands in it, outside any read.
static bool moves(const Expr *expr) {
  expr = without_casts(expr);
  for (int i = 0; i < operand_count(expr); i++)
    if (moves(expr->apply.operands[i])) return true;
  return expr->kind == EXPR_VAR && is_counter(expr->var);
}

// Marks the expression if it is one variable.
static void mark(const Finder *finder, const Expr *expr, unsigned use) {
  expr = without_casts(expr);
  if (expr->kind == EXPR_VAR) finder->uses[expr->var->id] |= use;
}

static void mark_within(const Finder *finder, const Expr *expr, unsigned use) {
  expr = without_casts(expr);
  mark(finder, expr, use);
  for (int i = 0; i < operand_count(expr); i++) mark_within(finder, expr->apply.operands[i], use);
}

static bool is_sum(const Expr *expr) {
  return expr->kind == EXPR_APPLY && (expr->apply.op == OP_ADD || expr->apply.op == OP_SUB);
}

// Adds to `weights` how often each variable is added in the expression, and lists those.
static void weigh(const Finder *finder, const Expr *expr, double scale, VarList *found) {
  expr = without_casts(expr);
  if (expr->kind == EXPR_VAR) {
    finder->weights[expr->var->id] += scale;
    LIST_PUSH(finder->arena, found, expr->var);
  }
  if (expr->kind != EXPR_APPLY) return;
  const Expr *const *operands = expr->apply.operands;
  Op op = expr->apply.op;
  if (op == OP_NEGATE) weigh(finder, operands[0], -scale, found);
  for (int i = 0; is_sum(expr) && i < 2; i++)
    weigh(finder, operands[i], i && op == OP_SUB ? -scale : scale, found);
  for (int i = 0; op == OP_MUL && type_is_integer(expr->type) && i < 2; i++) {
    const Expr *factor = without_casts(operands[i]);
    if (factor->kind == EXPR_CONSTANT && type_is_integer(factor->type))
      weigh(finder, operands[1 - i], scale * (double)factor->constant.i, found);
  }
}

// Marks what sets a range's length, and not just its place. Nothing sets that of a triangle.
static void mark_length(const Finder *finder, const Var *index, unsigned use) {
  if ((finder->length_uses[index->id] & use) == use) return;
  finder->length_uses[index->id] |= use;
  VarList found = {0};
  weigh(finder, index->end, 1, &found);
  weigh(finder, index->start, -1, &found);
  for (int i = 0; i < found.count; i++)
    if (is_counter(found.items[i]) && finder->weights[found.items[i]->id] != 0) use = 0;
  for (int i = 0; i < found.count; i++) {
    int id = found.items[i]->id;
    if (finder->weights[id] != 0) finder->uses[id] |= use;
    finder->weights[id] = 0;
  }
}

// ---- Windows ----

// A window is an index with the use `among` that a subscript adds to something that moves.
typedef struct {
  const Finder *finder;
  Use among;
  bool is_found;
} WindowSearch;

static bool search_windows(WindowSearch *search, const Expr *expr);

// Lists the addends that could be windows, and returns how many of all of them move.
static int search_addends(WindowSearch *search, const Expr *part, VarList *candidates) {
  part = without_casts(part);
  if (is_sum(part))
    return search_addends(search, part->apply.operands[0], candidates) +
           search_addends(search, part->apply.operands[1], candidates);
  if (part->kind == EXPR_VAR && part->var->kind == VAR_INDEX &&
      search->finder->uses[part->var->id] & search->among)
    LIST_PUSH(search->finder->arena, candidates, part->var);
  return search_windows(search, part);
}

// Returns whether the expression moves.
static bool search_windows(WindowSearch *search, const Expr *expr) {
  expr = without_casts(expr);
  VarList candidates = {0};
  int moving = expr->kind == EXPR_VAR && is_counter(expr->var);
  if (is_sum(expr))
    moving = search_addends(search, expr, &candidates);
  else
    for (int i = 0; i < operand_count(expr); i++)
      moving += search_windows(search, expr->apply.operands[i]);
  for (int i = 0; moving > 1 && i < candidates.count; i++) {
    search->finder->uses[candidates.items[i]->id] |= USE_AS_WINDOW;
    mark_length(search->finder, candidates.items[i], USE_AS_WINDOW);
    search->is_found = true;
  }
  return moving > 0;
}

// Whatever else stands beside a window is its padding.
static void find_window_uses(const Finder *finder, const Expr *subscript, Use among) {
  WindowSearch search = {finder, among, false};
  search_windows(&search, subscript);
  if (search.is_found) mark_within(finder, subscript, USE_STRUCTURAL);
}

// ---- Values ----

static bool find_uses(const Finder *finder, const Expr *expr, unsigned use);

static void find_range_uses(const Finder *finder, const Var *index) {
  find_uses(finder, index->start, USE_IN_INDEX);
  find_uses(finder, index->end, USE_IN_INDEX);
}

// One whose ends both move is a window too.
static void find_reduced_uses(const Finder *finder, const Var *index) {
  find_range_uses(finder, index);
  finder->uses[index->id] |= USE_REDUCED;
  mark(finder, index->end, USE_STRUCTURAL);
  mark_length(finder, index, USE_STRUCTURAL | finder->place);
  if (moves(index->start) && moves(index->end)) mark_length(finder, index, USE_AS_WINDOW);
}

// Looks for the reductions next within `outer`, in a part of its body.
static void mark_nest(const Finder *finder, const Expr *outer, const Expr *part) {
  part = without_casts(part);
  for (int i = 0; i < operand_count(part); i++) mark_nest(finder, outer, part->apply.operands[i]);
  for (int side = 0; part->kind == EXPR_REDUCE && side < 2; side++) {
    const VarList *indices = &(side ? part : outer)->reduce.indices;
    for (int i = 0; i < indices->count; i++) mark_length(finder, indices->items[i], USE_IN_NEST);
  }
}

typedef enum { HAS_FREE = 1, HAS_REDUCED = 2, HAS_OWN_ROWS = 4 } Has;

// Which kinds of index a reduction's body uses, and whether one read uses both.
static unsigned classify(const Finder *finder, const Expr *part) {
  part = without_casts(part);
  if (part->kind == EXPR_VAR && part->var->kind == VAR_INDEX)
    return finder->uses[part->var->id] & USE_REDUCED ? HAS_REDUCED : HAS_FREE;
  if (part->kind == EXPR_LET)
    return classify(finder, part->let.value) | classify(finder, part->let.body);
  if (part->kind == EXPR_REDUCE || part->kind == EXPR_SCAN) return HAS_OWN_ROWS;
  unsigned has = 0;
  for (int i = 0; i < operand_count(part); i++) has |= classify(finder, part->apply.operands[i]);
  if (part->kind != EXPR_READ) return has;
  for (int d = 0; d < part->read.array->rank; d++)
    has |= classify(finder, part->read.subscripts[d]);
  return has & HAS_FREE && has & HAS_REDUCED ? has | HAS_OWN_ROWS : has;
}

// Each point runs over the same table, as it does over a polynomial's coefficients or bins' edges.
static void mark_table(const Finder *finder, const Expr *reduction) {
  const VarList *indices = &reduction->reduce.indices;
  if (indices->count == 1 && classify(finder, reduction->reduce.body) == (HAS_FREE | HAS_REDUCED))
    mark_length(finder, indices->items[0], USE_AS_TABLE);
}

// Two searches through a batch's reads. The first finds one that the reduction's index runs along,
// and the second another of the same array, with a free index in that place.
typedef struct {
  const Var *reduced;
  const Array *array; // of the first read, or null
  int dimension;
} RowSearch;

// The first whose subscript is just the index, or -1.
static int dimension_of(const Expr *read, const Var *index) {
  for (int d = 0; d < read->read.array->rank; d++) {
    const Expr *subscript = without_casts(read->read.subscripts[d]);
    if (subscript->kind == EXPR_VAR && subscript->var == index) return d;
  }
  return -1;
}

static bool is_free_index(const Finder *finder, const Expr *expr) {
  return without_casts(expr)->kind == EXPR_VAR && classify(finder, expr) == HAS_FREE;
}

static bool search_rows(const Finder *finder, const Expr *part, RowSearch *search) {
  part = without_casts(part);
  if (part->kind == EXPR_LET)
    return search_rows(finder, part->let.value, search) ||
           search_rows(finder, part->let.body, search);
  if (part->kind == EXPR_REDUCE) return search_rows(finder, part->reduce.body, search);
  for (int i = 0; i < operand_count(part); i++)
    if (search_rows(finder, part->apply.operands[i], search)) return true;
  if (part->kind != EXPR_READ || part->read.array->rank < 2 ||
      !is_free_index(finder, part->read.subscripts[0]))
    return false;
  int dimension = dimension_of(part, search->reduced);
  if (search->array)
    return dimension < 0 && part->read.array == search->array &&
           is_free_index(finder, part->read.subscripts[search->dimension]);
  if (dimension > 0) *search = (RowSearch){search->reduced, part->read.array, dimension};
  return dimension > 0;
}

// Each point meets the rest of its own row, as in ranking them, or in the forces within a molecule.
// The reductions within this one must have been marked, or their indices would pass for free.
static void mark_pairs(const Finder *finder, const Expr *reduction) {
  const Var *index = reduction->reduce.indices.items[0];
  RowSearch search = {.reduced = index};
  if (!search_rows(finder, reduction->reduce.body, &search)) return;
  // Unrolled, such a row crowds the registers, and takes twice as long on an H100.
  if (type_bytes(search.array->type) == 8) return;
  if (search_rows(finder, reduction->reduce.body, &search))
    mark_length(finder, index, USE_IN_PAIRS);
}

static bool find_operand_uses(const Finder *finder, const Expr *expr, unsigned use) {
  Op op = expr->apply.op;
  bool has_index[MAX_ARITY] = {false};
  for (int i = 0; i < operand_count(expr); i++)
    has_index[i] = find_uses(finder, expr->apply.operands[i], use);
  if (use && (op == OP_MUL || op == OP_FLOOR_DIV || op == OP_MOD))
    for (int i = 0; i < 2; i++)
      if (has_index[1 - i]) mark(finder, expr->apply.operands[i], USE_STRUCTURAL);
  return has_index[0] || has_index[1] || has_index[2];
}

// Returns whether the expression uses an index.
static bool find_uses(const Finder *finder, const Expr *expr, unsigned use) {
  switch (expr->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_VAR: mark(finder, expr, use); return expr->var->kind == VAR_INDEX;
  case EXPR_READ:
    for (int d = 0; d < expr->read.array->rank; d++) {
      find_uses(finder, expr->read.subscripts[d], USE_IN_INDEX);
      find_window_uses(finder, expr->read.subscripts[d], USE_REDUCED);
    }
    if (expr->read.fallback) find_uses(finder, expr->read.fallback, use);
    break;
  case EXPR_APPLY: return find_operand_uses(finder, expr, use);
  case EXPR_CAST: return find_uses(finder, expr->cast, use);
  case EXPR_LET: {
    bool has_index = find_uses(finder, expr->let.value, use);
    return find_uses(finder, expr->let.body, use) || has_index;
  }
  case EXPR_REDUCE:
    for (int i = 0; i < expr->reduce.indices.count; i++)
      find_reduced_uses(finder, expr->reduce.indices.items[i]);
    mark_nest(finder, expr, expr->reduce.body);
    mark_table(finder, expr);
    find_uses(finder, expr->reduce.body, 0);
    mark_pairs(finder, expr);
    break;
  case EXPR_SCAN: find_uses(finder, expr->reduce.body, 0); break;
  }
  return false;
}

// ---- Statements ----

// A store that combines reduces over the indices that its target lacks, and may scatter windows.
static void find_store_uses(const Finder *finder, const Store *store) {
  for (int d = 0; d < store->target->rank; d++) {
    find_uses(finder, store->subscripts[d], USE_IN_INDEX | USE_IN_TARGET);
    if (store->combines) find_window_uses(finder, store->subscripts[d], USE_IN_TARGET);
  }
  for (int n = 0; n < store->indices.count; n++) {
    const Var *index = store->indices.items[n];
    if (store->combines && !(finder->uses[index->id] & USE_IN_INDEX)) {
      find_reduced_uses(finder, index);
    } else {
      find_range_uses(finder, index);
      if (!(finder->uses[index->id] & USE_AS_WINDOW)) mark(finder, index->end, USE_AS_RESULT);
    }
  }
  find_uses(finder, store->value, 0);
}

static void find_block_uses(const Finder *finder, const StatementList *statements) {
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    if (statement->kind == STATEMENT_STORE) find_store_uses(finder, &statement->store);
    if (statement->kind != STATEMENT_FOR) continue;
    find_range_uses(finder, statement->loop.var);
    mark_length(finder, statement->loop.var, USE_AS_TRIPS);
    Finder inside = *finder;
    inside.place = USE_IN_LOOP;
    find_block_uses(&inside, &statement->loop.body);
  }
}

static void mark_side(const Finder *finder, const Array *array) {
  if (array->rank < 3) return;
  const Expr *rows = without_casts(array->dims[array->rank - 2]);
  const Expr *columns = without_casts(array->dims[array->rank - 1]);
  if (rows->kind == EXPR_VAR && columns->kind == EXPR_VAR && rows->var == columns->var)
    mark(finder, rows, USE_AS_SIDE);
}

// ---- Limits ----

// A window or table as long as the result, as in a Toeplitz product, varies as freely as any size.
static int largest_built_in(unsigned use) {
  enum {
    USUAL = 8,
    // On an H100, a search of an open table or row takes up to twice as long. A loop that holds an
    // open reduction takes a launch for each trip.
    TABLE_OR_STATE = 32,
    // Left open, an 11 x 11 filter takes four times as long.
    WINDOW = 48,
  };
  if (!(use & (USE_STRUCTURAL | USE_AS_WINDOW))) return -1;
  bool varies = use & (USE_AS_RESULT | USE_AS_TRIPS);
  if (use & USE_AS_WINDOW && !varies) return WINDOW;
  if ((use & USE_AS_TABLE && !varies) ||
      (use & (USE_IN_LOOP | USE_IN_PAIRS) && !(use & USE_AS_TRIPS)))
    return TABLE_OR_STATE;
  return use & (USE_AS_SIDE | USE_IN_TARGET) ? BUILT_IN_SIDE : USUAL;
}

const VarUse *translate_find_uses(Arena *arena, const Program *program) {
  int count = program->vars.count;
  Finder finder = {arena, NEW_ARRAY(arena, unsigned, count), NEW_ARRAY(arena, unsigned, count),
                   NEW_ARRAY(arena, double, count), 0};
  for (int i = 0; i < program->arrays.count; i++)
    for (int d = 0; d < program->arrays.items[i]->rank; d++)
      find_uses(&finder, program->arrays.items[i]->dims[d], USE_IN_INDEX);
  // A temporary, such as attention's scores, may never exist as a matrix.
  for (int i = 0; i < program->signature_array_count; i++)
    mark_side(&finder, program->arrays.items[i]);
  find_block_uses(&finder, &program->body);

  VarUse *uses = NEW_ARRAY(arena, VarUse, count);
  for (int i = 0; i < count; i++)
    uses[i] = (VarUse){finder.uses[i] & USE_IN_INDEX, finder.uses[i] & USE_IN_NEST,
                       largest_built_in(finder.uses[i])};
  return uses;
}
