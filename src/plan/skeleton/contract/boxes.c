// What the tensor memory accelerator moves for an epilogue on wgmma: the results, and the arrays
// that have an element for each of them.
#include "plan/skeleton/contract/contraction.h"

#include "base/integer.h"

// ---- Results ----

// The first 64 columns of some of a tile's first rows. It has no axes if no box can be that.
typedef struct {
  AxisNumbers axes;
  int sizes[MAX_TENSOR_MAP_RANK];
} ResultBox;

static ResultBox result_box(const Contraction *c, const Candidate *candidate, int rows) {
  ResultBox box = {0};
  for (Role role = ROLE_COLUMN; role <= ROLE_ROW; role++) {
    AxisNumbers side = candidate_axes(c, candidate, role);
    int left = role == ROLE_COLUMN ? GROUP_ROWS : rows;
    for (int i = 0; i < side.count; i++) {
      const TiledAxis *axis = &candidate->tiling.items[side.items[i]];
      if (box.axes.count == MAX_TENSOR_MAP_RANK) return (ResultBox){0};
      box.sizes[box.axes.count] = (int)int_min(left, axis->block);
      left /= box.sizes[box.axes.count];
      LIST_PUSH(c->plan->arena, &box.axes, side.items[i]);
    }
  }
  return box.sizes[0] == GROUP_ROWS ? box : (ResultBox){0};
}

// Sixteen-bit results leave in boxes of one warp's rows, which is worth a tenth on an H100.
static const Window *result_window(const Contraction *c, const Candidate *candidate,
                                   const Term *effect) {
  if (c->folds.count > c->fold_handles.count || operands_are_emulated(&c->operands) ||
      effect_waits_for_provisos(c, effect))
    return NULL;
  ResultBox box = result_box(c, candidate, RESULT_BOX_ROWS);
  if (!box.axes.count) return NULL;
  return window_for_results(c->plan, &candidate->tiling, effect, &box.axes, box.sizes);
}

static WindowList result_windows(const Contraction *c, const Candidate *candidate) {
  WindowList windows = {0};
  for (int i = 0; i <= c->further_effects.count; i++) {
    const Window *window = result_window(c, candidate, contract_effect(&candidate->contract, i));
    if (!window) return (WindowList){0};
    LIST_PUSH(c->plan->arena, &windows, window);
  }
  return windows;
}

// ---- Trailers ----

// Whether the producer can tell where it reads, from a tile's origin alone.
static bool follows_tile(const Contraction *c, const Tiling *tiling, const Term *read) {
  for (int d = 0; d < read->read.tensor->rank; d++) {
    const Poly *subscript = read->read.subscripts[d];
    for (int axis = 0; axis < tiling->count; axis++)
      if (!tiling->items[axis].is_reduced)
        subscript =
            poly_replace(subscript, tiling->items[axis].symbol, poly_int(c->plan->algebra, 0));
    if (!poly_is_host(subscript)) return false;
  }
  return true;
}

static bool is_vacant(const Candidate *candidate, int operand) {
  const ContractPlan *contract = &candidate->contract;
  for (int i = 0; i < contract->trailers.count; i++)
    if (contract->trailers.items[i].operand == operand) return false;
  return operand_tile_bytes(candidate, &contract->operands.items[operand]) >=
         (int64_t)candidate_block(candidate, ROLE_ROW) * PANEL_BYTES;
}

static void offer_trailer(const Contraction *c, Candidate *candidate, const Term *read) {
  int columns = PANEL_BYTES / type_bytes(read->type);
  int room = (is_vacant(candidate, 0) + is_vacant(candidate, 1)) * columns;
  if ((read->type != TYPE_F16 && read->type != TYPE_BF16 && read->type != TYPE_F32) ||
      room < GROUP_ROWS || read->read.tensor->is_local ||
      !follows_tile(c, &candidate->tiling, read))
    return;
  ResultBox box = result_box(c, candidate, candidate_block(candidate, ROLE_ROW));
  box.sizes[0] = columns;
  const Window *window = window_for_boxes(c->plan, &candidate->tiling, read, &box.axes, box.sizes);
  for (int first = 0; window && first < GROUP_ROWS; first += columns) {
    Trailer trailer = {read, window, !is_vacant(candidate, 0), first};
    LIST_PUSH(c->plan->arena, &candidate->contract.trailers, trailer);
  }
}

// A thread that loaded its own elements would wait for device memory at each box, with the tensor
// cores idle. A warp with several bands would need each panel more than once.
static void choose_trailers(const Contraction *c, Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  if (c->folds.count || contract->warp_rows != RESULT_BOX_ROWS) return;
  TermList reads = {0};
  for (int i = 0; i < contract->result_windows.count; i++) {
    TermList own = term_find(contract_effect(contract, i)->operands.items[0], TERM_READ);
    for (int n = 0; n < own.count; n++)
      if (!LIST_HAS(&reads, own.items[n])) LIST_PUSH(c->plan->arena, &reads, own.items[n]);
  }
  for (int i = 0; i < reads.count; i++) offer_trailer(c, candidate, reads.items[i]);
}

void candidate_plan_boxes(const Contraction *c, Candidate *candidate) {
  candidate->contract.result_windows = result_windows(c, candidate);
  choose_trailers(c, candidate);
}
