// The steps that move a block's share of a tensor: onto the chip, back off it, and to an outbox.
//
// An outbox has two halves, which posts take in turn. A barrier follows each post, so the half that
// is overwritten has no reader left.
#include "plan/skeleton/resident/draft.h"

// ---- Steps and their axes ----

ResidentStep *step_create(const Draft *draft, const char *name) {
  ResidentStep *step = NEW(draft->plan->arena, ResidentStep);
  step->name = name;
  step->guard = term_int(draft->plan->terms, TYPE_BOOL, true);
  return step;
}

void step_add_axis(Draft *draft, ResidentStep *step, const Symbol *symbol, const Poly *start,
                   const Poly *end) {
  const Poly *reach = poly_host_bounds(poly_sub(end, start)).high;
  LIST_PUSH(draft->plan->arena, &step->axes,
            (StepAxis){symbol, start, reach, start, end, .threads = 1, .slots = 1});
}

static void add_guard(ResidentStep *step, const Poly *index, int64_t end) {
  const Term *holds = term_is_within(step->guard->terms, index, poly_int(index->algebra, end));
  step->guard = term_binary(OP_AND, step->guard, holds);
}

// Of the blocks that each compute the whole of a tensor, only the first stores it.
void step_cut(Draft *draft, ResidentStep *step, const Home *home, int cut, const Poly *owner) {
  if (!owner) {
    add_guard(step, draft->resident->cuts.items[cut].block->poly, 1);
    return;
  }
  const Poly *within = poly_sub(owner, share_start(draft, home, cut));
  int64_t each = home->shares[cut].each;
  for (int i = 0; i < step->axes.count; i++) {
    StepAxis *axis = &step->axes.items[i];
    if (!poly_uses(owner, axis->symbol)) continue;
    axis->origin = poly_sub(axis->symbol->poly, within);
    axis->reach = poly_int(draft->plan->algebra, each);
    return;
  }
  add_guard(step, within, each);
}

const Term *chip_read(const Draft *draft, const Home *home, const Poly *const *subscripts) {
  const Poly *own[MAX_RANK];
  for (int d = 0; d < home->tensor->rank; d++) own[d] = subscripts[d];
  for (int cut = 0; cut < MOST_CUTS; cut++) {
    int dim = home->shares[cut].dim;
    if (dim != WHOLE) own[dim] = poly_sub(own[dim], share_start(draft, home, cut));
  }
  return term_read(draft->plan->terms, home->copy, own);
}

// A step over the block's share, or over one place of it along the last cut. It has no effect yet.
static ResidentStep *over_share(Draft *draft, const Home *home, const char *verb, const Poly *slice,
                                const Term **element) {
  Plan *plan = draft->plan;
  Tensor *tensor = home->tensor;
  int cuts = draft->resident->cuts.count;
  ResidentStep *step = step_create(draft, text_format(plan->arena, "%s %s", verb, tensor->name));
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < tensor->rank; d++) {
    if (slice && d == home->shares[cuts - 1].dim) {
      subscripts[d] = slice;
      continue;
    }
    Axis axis = axis_create(text_format(plan->arena, "%c", 'i' + d), tensor->dims[d]);
    step_add_axis(draft, step, axis.symbol, poly_int(plan->algebra, 0), axis.extent);
    subscripts[d] = axis.symbol->poly;
  }
  for (int cut = 0; cut < cuts; cut++)
    if (home->shares[cut].dim != WHOLE)
      step_cut(draft, step, home, cut, subscripts[home->shares[cut].dim]);
  *element = term_read(plan->terms, tensor, subscripts);
  return step;
}

ResidentStep *copy_in(Draft *draft, const Home *home) {
  const Term *element;
  ResidentStep *step = over_share(draft, home, "Load", NULL, &element);
  const Task *definition = home->definition;
  const Term *value =
      definition ? task_value_at(definition, definition->effect->operands.items[0], element)
                 : element;
  step->effect = term_store(chip_read(draft, home, element->read.subscripts), value);
  return step;
}

ResidentStep *copy_out(Draft *draft, const Home *home) {
  const Term *element;
  ResidentStep *step = over_share(draft, home, "Store", NULL, &element);
  for (int cut = 0; cut < MOST_CUTS; cut++)
    if (home_is_replicated(draft, home, cut)) step_cut(draft, step, home, cut, NULL);
  step->effect = term_store(element, chip_read(draft, home, element->read.subscripts));
  return step;
}

// ---- Outboxes ----

// Its subscripts are the half, the number of the batch, and those of the shares side by side.
static Tensor *add_outbox(Draft *draft, const Home *home, bool is_slice) {
  Plan *plan = draft->plan;
  const Cuts *cuts = &draft->resident->cuts;
  const Poly *dims[MAX_RANK] = {poly_int(plan->algebra, 2), poly_int(plan->algebra, 1)};
  for (int cut = 0; cut < cuts->count - 1; cut++)
    dims[1] = poly_mul(dims[1], cuts->items[cut].blocks);
  for (int d = 0; d < home->copy->rank; d++) dims[2 + d] = home->copy->dims[d];
  Share share = home->shares[cuts->count - 1];
  dims[2 + share.dim] = poly_int(plan->algebra, is_slice ? 1 : share.each * draft->choice.spread);
  Tensor *outbox = group_add_scratch(plan, draft->group,
                                     text_format(plan->arena, "%s_outbox", home->tensor->name),
                                     home->tensor->type, dims, 2 + home->copy->rank);
  LIST_PUSH(plan->arena, &draft->outboxes, outbox);
  return outbox;
}

Exchange *find_exchange(Draft *draft, Exchanges *exchanges, const Term *read) {
  Plan *plan = draft->plan;
  const Home *home = draft_home(draft, read->read.tensor);
  const Poly *slice = read->read.subscripts[home->shares[draft->resident->cuts.count - 1].dim];
  if (!poly_is_host(slice)) slice = NULL;
  for (int i = 0; i < exchanges->count; i++)
    if (exchanges->items[i]->home == home && exchanges->items[i]->slice == slice)
      return exchanges->items[i];
  Exchange *exchange = NEW(plan->arena, Exchange);
  *exchange = (Exchange){home, slice, add_outbox(draft, home, slice),
                         axis_create("half", poly_int(plan->algebra, 2)).symbol, false};
  LIST_PUSH(plan->arena, &draft->resident->turns, exchange->turn);
  LIST_PUSH(plan->arena, exchanges, exchange);
  return exchange;
}

const Term *exchange_read(const Draft *draft, const Exchange *exchange, const Term *read) {
  const Cuts *cuts = &draft->resident->cuts;
  const Poly *zero = poly_int(draft->plan->algebra, 0);
  const Poly *subscripts[MAX_RANK] = {exchange->turn->poly, zero};
  for (int cut = 0; cut < cuts->count - 1; cut++)
    subscripts[1] =
        poly_add(poly_mul(subscripts[1], cuts->items[cut].blocks), cuts->items[cut].block->poly);
  const Term *own = chip_read(draft, exchange->home, read->read.subscripts);
  for (int d = 0; d < own->read.tensor->rank; d++) subscripts[2 + d] = own->read.subscripts[d];
  int dim = exchange->home->shares[cuts->count - 1].dim;
  subscripts[2 + dim] = exchange->slice ? zero : read->read.subscripts[dim];
  return term_read(draft->plan->terms, exchange->outbox, subscripts);
}

ResidentStep *post_share(Draft *draft, const Exchange *exchange) {
  const Term *element;
  ResidentStep *step = over_share(draft, exchange->home, "Post", exchange->slice, &element);
  step->effect = term_store(exchange_read(draft, exchange, element),
                            chip_read(draft, exchange->home, element->read.subscripts));
  step->turn = exchange->turn;
  return step;
}
