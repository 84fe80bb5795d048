// Unrolling a chain's steps into stages, and finding what each must keep and exchange.
#include "base/integer.h"
#include "plan/skeleton/stencil/stencil.h"

typedef struct {
  Arena *arena;
  StencilPlan *stencil;
  int *latest; // by field: its last stage so far
} Unroller;

// ---- Listing ----

static int add_stage(Unroller *u, Stage stage) {
  stage.youngest = stage.rows_age = stage.columns_age = stage.corners_age = NEVER;
  LIST_PUSH(u->arena, &u->stencil->stages, stage);
  return u->latest[stage.field] = u->stencil->stages.count - 1;
}

static int current_stage(Unroller *u, int field) {
  if (u->latest[field] != NO_STAGE) return u->latest[field];
  return add_stage(u, (Stage){field, .earlier = NO_STAGE});
}

// A step that does nothing leaves a carried field as it was.
static void add_update(Unroller *u, const Update *update, int step) {
  Stage stage = {update->field, update, step, NEW_ARRAY(u->arena, int, update->taps.count),
                 .earlier = NO_STAGE};
  for (int i = 0; i < update->taps.count; i++)
    stage.sources[i] = current_stage(u, update->taps.items[i].field);
  if (update->keeps_rest || field_is_carried(&u->stencil->chain->fields.items[update->field]))
    stage.earlier = current_stage(u, update->field);
  add_stage(u, stage);
}

// ---- Reads ----

typedef struct {
  Stage *source;
  Offsets reach[ROLE_COUNT];
  bool clamps[ROLE_COUNT];
} Use;

static int count_uses(const Stage *stage) {
  return stage->update ? stage->update->taps.count + (stage->earlier != NO_STAGE) : 0;
}

static Use find_use(const StencilPlan *stencil, const Stage *stage, int number) {
  if (number == stage->update->taps.count)
    return (Use){.source = &stencil->stages.items[stage->earlier]};
  const Tap *tap = &stage->update->taps.items[number];
  Use use = {.source = &stencil->stages.items[stage->sources[number]]};
  for (Role role = 0; role < ROLE_COUNT; role++) {
    int axis = stencil->shape.axes[role];
    if (axis == NO_AXIS) continue;
    use.reach[role] = tap->reach[axis];
    use.clamps[role] = tap->clamps[axis];
  }
  return use;
}

static void raise_to(int *value, int least) { *value = (int)int_max(*value, least); }
static void lower_to(int *value, int most) { *value = (int)int_min(*value, most); }

static void widen(Offsets *offsets, Offsets other) {
  lower_to(&offsets->low, other.low);
  raise_to(&offsets->high, other.high);
}

static bool moves(Offsets offsets) { return offsets.low || offsets.high; }

// Each update runs as early as it can. Each load is then as late as its readers allow.
static void find_lags(StencilPlan *stencil) {
  for (int i = 0; i < stencil->stages.count; i++) {
    Stage *stage = &stencil->stages.items[i];
    for (int n = 0; n < count_uses(stage); n++) {
      Use use = find_use(stencil, stage, n);
      raise_to(&stage->lag, use.source->lag + use.reach[ROLE_PLANES].high);
    }
  }
  for (int i = 0; i < stencil->stages.count; i++)
    if (!stencil->stages.items[i].update) stencil->stages.items[i].lag = NEVER;
  for (int i = 0; i < stencil->stages.count; i++) {
    const Stage *stage = &stencil->stages.items[i];
    for (int n = 0; n < count_uses(stage); n++) {
      Use use = find_use(stencil, stage, n);
      lower_to(&use.source->lag, stage->lag - use.reach[ROLE_PLANES].high);
    }
  }
}

static void note_use(Stage *stage, Use use) {
  Stage *source = use.source;
  int youngest = stage->lag - source->lag - use.reach[ROLE_PLANES].high;
  int oldest = stage->lag - source->lag - use.reach[ROLE_PLANES].low;
  lower_to(&source->youngest, youngest);
  raise_to(&source->oldest, oldest);
  raise_to(&stage->warm_up, source->warm_up + oldest);
  for (Role role = 0; role < ROLE_COUNT; role++) {
    source->clamps[role] |= use.clamps[role];
    if (role == ROLE_PLANES) continue;
    widen(&source->halo[role], use.reach[role]);
    widen(&stage->rim[role], (Offsets){source->rim[role].low + use.reach[role].low,
                                       source->rim[role].high + use.reach[role].high});
  }
  bool needs_rows = moves(use.reach[ROLE_ROWS]), needs_columns = moves(use.reach[ROLE_LANES]);
  if (needs_rows || needs_columns) raise_to(&source->oldest_halo, oldest);
  if (needs_rows) lower_to(&source->rows_age, youngest);
  if (needs_columns) lower_to(&source->columns_age, youngest);
  if (needs_rows && needs_columns) lower_to(&source->corners_age, youngest);
}

// A plane is extended past the edges once it has all its halo, and before anything reads it.
static void exchange_before_clamping(Stage *stage) {
  if (!stage->clamps[ROLE_PLANES] && !stage->clamps[ROLE_ROWS] && !stage->clamps[ROLE_LANES])
    return;
  int *ages[] = {&stage->rows_age, &stage->columns_age, &stage->corners_age};
  for (int i = 0; i < COUNT_OF(ages); i++)
    if (*ages[i] != NEVER) *ages[i] = stage->youngest;
}

// ---- The tile ----

// Along the lanes it is whole vectors, so that every thread's run is aligned.
static void find_halo(StencilPlan *stencil) {
  int vector = 1;
  for (int i = 0; i < stencil->stages.count; i++) {
    const Stage *stage = &stencil->stages.items[i];
    raise_to(&vector, stencil->transfers[stage->field].vector);
    if (!stage->is_stored) continue;
    widen(&stencil->halo[ROLE_PLANES], (Offsets){stage->lag - stage->warm_up, stage->lag});
    widen(&stencil->halo[ROLE_ROWS], stage->rim[ROLE_ROWS]);
    widen(&stencil->halo[ROLE_LANES], stage->rim[ROLE_LANES]);
  }
  lower_to(&vector, stencil->shape.points[ROLE_LANES]);
  Offsets *lanes = &stencil->halo[ROLE_LANES];
  *lanes =
      (Offsets){-(int)int_round_up(-lanes->low, vector), (int)int_round_up(lanes->high, vector)};
}

static bool halos_have_roles(const Update *update, const StencilShape *shape) {
  for (int axis = 0; axis < shape->axes[ROLE_LANES]; axis++) {
    if (axis == shape->axes[ROLE_PLANES] || axis == shape->axes[ROLE_ROWS]) continue;
    for (int i = 0; i < update->taps.count; i++)
      if (moves(update->taps.items[i].reach[axis])) return false;
  }
  return true;
}

bool stencil_unroll(Arena *arena, StencilPlan *stencil) {
  const Chain *chain = stencil->chain;
  for (int i = 0; i < chain->updates.count; i++)
    if (!halos_have_roles(&chain->updates.items[i], &stencil->shape)) return false;
  Unroller u = {arena, stencil, NEW_ARRAY(arena, int, chain->fields.count)};
  for (int i = 0; i < chain->fields.count; i++) u.latest[i] = NO_STAGE;
  for (int step = 0; step < stencil->shape.steps; step++)
    for (int i = 0; i < chain->updates.count; i++) add_update(&u, &chain->updates.items[i], step);
  for (int i = 0; i < chain->fields.count; i++)
    if (chain->fields.items[i].is_stored) stencil->stages.items[u.latest[i]].is_stored = true;
  find_lags(stencil);
  for (int i = 0; i < stencil->stages.count; i++) {
    Stage *stage = &stencil->stages.items[i];
    for (int n = 0; n < count_uses(stage); n++) note_use(stage, find_use(stencil, stage, n));
  }
  for (int i = 0; i < stencil->stages.count; i++)
    exchange_before_clamping(&stencil->stages.items[i]);
  find_halo(stencil);
  return true;
}

bool stencil_stores(const StencilPlan *stencil, const Stage *stage) {
  return stage->is_stored && (!stencil->chain->loop || stencil->is_second ||
                              field_is_carried(&stencil->chain->fields.items[stage->field]));
}
