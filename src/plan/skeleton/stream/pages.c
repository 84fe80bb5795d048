// Keys and values that are looked up, as pages are in a table.
//
// A tile is copied whole, so it takes zeros for a page that does not exist. A launch before the
// stream reports such a page if the mask leaves a row any of its keys.
#include "plan/skeleton/contract/contraction.h"
#include "plan/skeleton/stream/deriver.h"

void derive_reach(Deriver *deriver, const Term *effect) {
  const Term *value = effect->operands.items[0];
  while (value->kind == TERM_CAST) value = value->operands.items[0];
  if (deriver->stream->results.count == 1 && term_applies(value, OP_SELECT)) {
    const Term *const *parts = value->operands.items;
    bool holds = parts[1]->has_reduction;
    if (!parts[0]->has_reduction && term_is_safe(parts[0]) && !parts[1 + holds]->has_reduction &&
        term_uses_only(parts[0], &deriver->streamer->axes)) {
      deriver->reach = holds ? parts[0] : term_unary(OP_NOT, parts[0]);
      effect = parts[2 - holds];
    }
  }
  deriver->is_conditional = !term_outer_reductions(effect, &(TermList){0});
}

void derive_range_test(Deriver *deriver, int site, const Term *is_inside) {
  const Term *test = term_check(site, is_inside, term_int(is_inside->terms, TYPE_BOOL, true));
  if (!LIST_HAS(&deriver->range_tests, test))
    LIST_PUSH(term_arena(test), &deriver->range_tests, test);
}

// Each copy of a lookup came with a symbol of its own.
static const Term *share_lookup(const Term *term, void *context) {
  Deriver *deriver = context;
  if (term->kind != TERM_BIND || !term->bound.count) return term;
  const Symbol *own = term->bound.items[0];
  const Term *value = term->operands.items[1];
  for (int i = 0; i < deriver->lookups.count; i++) {
    const Symbol *known = deriver->lookups.items[i].symbol;
    if (deriver->lookups.items[i].start != value) continue;
    if (known == own) return term;
    const Term *body = term_replace_symbol(term->operands.items[0], own, known->poly);
    return term_bind(known, value, term_rewrite(body, share_lookup, deriver));
  }
  LIST_PUSH(term_arena(term), &deriver->lookups, (Range){own, value, NULL});
  return term;
}

static const Term *without_check(const Term *term, void *context) {
  (void)context;
  if (term->kind != TERM_CHECK) return term;
  return term_binary(OP_AND, term->operands.items[0], term->operands.items[1]);
}

static const Term *under_lookups(const Operand *operand, const Term *term) {
  for (int i = operand->lookups.count - 1; i >= 0; i--)
    term = term_bind(operand->lookups.items[i].symbol, operand->lookups.items[i].start, term);
  return term;
}

// Returns `bind`, or the same read without its checks.
static const Term *take_paged_read(Deriver *deriver, const Term *bind) {
  Arena *arena = term_arena(bind);
  TermList reads = term_find(bind->operands.items[0], TERM_READ);
  if (!reads.count || !term_uses(bind, deriver->stream->key.symbol)) return bind;
  Operand operand = {.term = bind, .type = reads.items[reads.count - 1]->type};
  operand_find_read(&operand);
  if (!operand.read || !operand.guard || !type_is_float(operand.type)) return bind;
  const Term *test = under_lookups(&operand, operand.guard);
  AxisList axes = axes_with_column(arena, &deriver->streamer->axes, deriver->stream->key);
  if (!term_uses_only(test, &axes)) return bind;
  const Term *read = term_select(term_rewrite(operand.guard, without_check, NULL), operand.read,
                                 term_int(bind->terms, operand.type, 0));
  PagedRead paged = {under_lookups(&operand, read), test};
  if (test->has_check) LIST_PUSH(arena, &deriver->paged_reads, paged);
  return term_cast(paged.read, bind->type);
}

const Term *derive_pages(Deriver *deriver, const Term *body) {
  body = term_rewrite(body, share_lookup, deriver);
  TermList binds = term_find(body, TERM_BIND);
  for (int i = binds.count - 1; i >= 0 && !deriver->is_conditional; i--)
    if (binds.items[i]->has_check && term_contains(body, binds.items[i]))
      body = term_replace(body, binds.items[i], take_paged_read(deriver, binds.items[i]));
  return body;
}

static bool always_evaluates(const Term *term, const Term *read) {
  TermList parts = term ? term_certain_subterms(term) : (TermList){0};
  for (int i = 0; i < parts.count; i++)
    if (parts.items[i] == read || (parts.items[i]->kind == TERM_REDUCE &&
                                   always_evaluates(parts.items[i]->operands.items[0], read)))
      return true;
  return false;
}

static bool is_read_for_every_kept_key(const Deriver *deriver, const Term *read) {
  for (int i = 0; i < deriver->values.count; i++)
    if (always_evaluates(deriver->values.items[i], read) ||
        always_evaluates(deriver->stream->sums.items[i].weight, read))
      return true;
  return always_evaluates(deriver->score, read);
}

const char *derive_page_tests(Deriver *deriver) {
  Streamer *streamer = deriver->streamer;
  Plan *plan = streamer->plan;
  if (!deriver->paged_reads.count && !deriver->range_tests.count) return NULL;
  const Term *yes = term_int(plan->terms, TYPE_BOOL, true), *fails = term_unary(OP_NOT, yes);
  TermList tests = {0};
  for (int i = 0; i < deriver->paged_reads.count; i++) {
    PagedRead paged = deriver->paged_reads.items[i];
    if (!is_read_for_every_kept_key(deriver, paged.read))
      return "a condition besides the mask guards a read through a table";
    if (LIST_HAS(&tests, paged.test)) continue;
    LIST_PUSH(plan->arena, &tests, paged.test);
    fails = term_binary(OP_OR, fails, term_unary(OP_NOT, paged.test));
  }
  for (int i = deriver->conditions.count - 1; i >= 0 && tests.count; i--)
    fails = term_binary(OP_AND, deriver->conditions.items[i], fails);
  for (int i = deriver->range_tests.count - 1; i >= 0; i--)
    fails = term_binary(OP_OR, term_unary(OP_NOT, deriver->range_tests.items[i]), fails);
  if (deriver->reach) fails = term_binary(OP_AND, deriver->reach, fails);
  AxisList all = axes_with_column(plan->arena, &streamer->axes, deriver->stream->key), axes = {0};
  for (int i = 0; i < all.count; i++)
    if (term_uses(fails, all.items[i].symbol)) LIST_PUSH(plan->arena, &axes, all.items[i]);
  const Term *place = effect_store(deriver->stream->results.items[0].effect)->store.place;
  const char *name = place->read.tensor->name;
  const Term *flag =
      group_add_buffer(plan, streamer->group, text_format(plan->arena, "%s_missing", name),
                       TYPE_BOOL, &(AxisList){0});
  stream_add_launch(streamer, &streamer->group->before, &axes,
                    term_when(fails, term_store(flag, yes)));
  LIST_PUSH(plan->arena, &streamer->rewrites,
            "A launch first checks that the keys which the mask leaves exist.");
  return NULL;
}
