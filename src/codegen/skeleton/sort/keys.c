// The way in: a kernel's row, its keys, and their records.
#include "codegen/skeleton/sort/parts.h"
#include "codegen/tile/collective.h"
#include "codegen/tile/patch.h"

void sort_lower(const Lowering *lowering) {
  const SortPlan *plan = lowering->group->sort;
  if (plan->if_short) merge_lower(lowering, plan->if_short);
  switch (plan->method) {
  case SORT_MERGE: merge_lower(lowering, plan); break;
  case SORT_FILTER: filter_lower(lowering); break;
  case SORT_HISTOGRAM: histogram_lower(lowering); break;
  case SORT_RADIX: radix_lower(lowering); break;
  }
}

// ---- Rows ----

Sorting sorting_begin(const Lowering *lowering, const SortPlan *plan, KernelShape shape) {
  if (!shape.block[0]) shape.block[0] = plan->threads * plan->teams;
  Scope *scope = lowering_begin_kernel(lowering, shape);
  Builder *b = scope_builder(scope);
  return (Sorting){plan, &plan->rows, b, scope, .member = build_thread_index(b, 0)};
}

void sorting_enter_row(Sorting *s, const Poly *row) {
  const SortRows *rows = s->rows;
  const Poly *zero = build_int(s->b, 0);
  s->row = zero;
  if (rows->row.symbol) {
    s->row = tiling_index(s->b, rows->row.symbol->name, row, rows->row.extent);
    scope_bind_index(s->scope, rows->row.symbol, s->row);
  }
  if (rows->length->kind == TERM_INDEX)
    s->length = scope_poly(s->scope, rows->length->index);
  else
    s->length =
        build_index_from(s->b, "length", lower_term(s->scope, rows->length), zero, rows->longest);
}

const Poly *sorting_enter_part(Sorting *s, const Poly *block, const Poly *parts) {
  if (rows_run_abreast(s->rows)) {
    sorting_enter_row(s, poly_mod(block, s->rows->row.extent));
    return tiling_index(s->b, "part", poly_div(block, s->rows->row.extent), parts);
  }
  sorting_enter_row(s, poly_div(block, parts));
  return tiling_index(s->b, "part", s->rows->row.symbol ? poly_mod(block, parts) : block, parts);
}

const Poly *sorting_tiles(const Sorting *s) {
  return poly_ceil_div_int(s->length, sort_tile(s->plan));
}

Type sorting_tag_type(const Sorting *s) {
  return s->rows->count_type == TYPE_I32 ? TYPE_U32 : TYPE_U64;
}

// ---- Keys ----

static Keys keys_declare(const Sorting *s, const Poly *first, int step) {
  Builder *b = s->b;
  int vector = s->plan->vector;
  PolyList dims = POLYS(build_int(b, s->plan->items));
  Type code = key_code_type(s->rows->format), tag = sorting_tag_type(s);
  Keys keys = {build_registers(b, "codes", code, dims, NULL), .tags = NULL};
  if (s->plan->record.tag_bits) keys.tags = build_registers(b, "tags", tag, dims, NULL);
  const Poly *run = build_slot(b, "n", build_int(b, s->plan->items / vector));
  const Poly *within = build_slot(b, "v", build_int(b, vector));
  LIST_PUSH(builder_arena(b), &keys.slots, run);
  LIST_PUSH(builder_arena(b), &keys.slots, within);
  keys.item = poly_add(poly_mul_int(run, vector), within);
  keys.column = poly_add(poly_add(build_index(b, "first", first), poly_mul_int(run, step)), within);
  return keys;
}

Keyed keys_item(const Sorting *s, Keys keys) {
  return (Keyed){value_element(s->b, keys.codes, POLYS(keys.item)),
                 keys.tags ? value_element(s->b, keys.tags, POLYS(keys.item)) : NULL};
}

static void store_or_pad(const Sorting *s, const Value *element, const Value *word,
                         const Value *exists) {
  Builder *b = s->b;
  if (s->plan->is_reversed) word = value_unary(b, OP_BIT_NOT, word);
  build_store(b, element, value_select(b, exists, word, value_int(b, word->type, -1)));
}

// Gives the key at `column` its tag, and so makes the codes of -0 and 0 one.
static Keyed key_tagged(const Sorting *s, const Value *code, const Poly *column) {
  Builder *b = s->b;
  const RecordFormat *record = &s->plan->record;
  if (!record->tag_bits) return (Keyed){code, NULL};
  Type type = sorting_tag_type(s);
  const Value *tag =
      value_cast(b, value_index(b, poly_mul_int(column, 1 + record->marks_zeros)), type);
  if (!type_is_float(s->rows->format.type)) return (Keyed){code, tag};
  code = build_let(b, "code", code);
  const Value *mark = build_let(b, "mark", code_is_negative_zero(b, s->rows->format, code));
  if (record->marks_zeros) tag = value_binary(b, OP_ADD, tag, value_cast(b, mark, type));
  return (Keyed){value_binary(b, OP_ADD, code, mark), tag};
}

const Value *key_untagged(const Sorting *s, Keyed keyed) {
  Builder *b = s->b;
  Type type = keyed.code->type;
  if (!s->plan->record.marks_zeros) return keyed.code;
  const Value *mark =
      value_binary(b, OP_BIT_AND, value_cast(b, keyed.tag, type), value_int(b, type, 1));
  return value_binary(b, OP_SUB, keyed.code, mark);
}

// Only the key stands under a guard. With more there, ptxas makes a branch for each, and spills.
static void compute_each(const Sorting *s, Keys keys, Patch patch) {
  Builder *b = s->b;
  const Term *term = s->rows->key;
  Memory *all = build_registers(b, "keys", term->type, POLYS(keys.codes->dims[0]),
                                value_int(b, term->type, 0));
  const Value *key = value_element(b, all, POLYS(keys.item));
  patch.scope = scope_child(patch.scope);
  patch_load(&patch, TERMS(term));
  build_store(b, key, lower_term(patch_open(&patch), term));
  patch_close(&patch);

  slots_open(b, keys.slots);
  Keyed keyed = key_tagged(s, key_encode(b, s->rows->format, key), keys.column),
        item = keys_item(s, keys);
  const Value *exists = value_less(b, keys.column, s->length);
  store_or_pad(s, item.code, keyed.code, exists);
  if (item.tag && keyed.tag) store_or_pad(s, item.tag, keyed.tag, exists);
  slots_close(b, keys.slots);
}

Keys keys_compute(const Sorting *s, const Poly *first, int step) {
  Keys keys = keys_declare(s, first, step);
  Patch patch = patch_create(s->scope, s->plan->vector);
  patch.slots = keys.slots;
  patch_bind(&patch, s->rows->column, keys.column, s->length);
  // A merge's one tile is seldom whole.
  const Value *is_whole =
      s->plan->method == SORT_MERGE ? value_int(s->b, TYPE_BOOL, true) : patch_is_whole(&patch);
  for (int copy = 0; build_both(s->b, is_whole, copy); copy++) compute_each(s, keys, patch);
  return keys;
}

Keys keys_of_tile(const Sorting *s, const Poly *origin) {
  int vector = s->plan->vector;
  return keys_compute(s, poly_add(origin, poly_mul_int(s->member, vector)),
                      s->plan->threads * vector);
}

const Value *code_digit(Builder *b, const Value *code, const Poly *shift) {
  const Value *shifted = value_binary(b, OP_SHIFT_RIGHT, code, value_index(b, shift));
  return value_binary(b, OP_BIT_AND, shifted, value_int(b, code->type, DIGIT_COUNT - 1));
}

// ---- Records ----

Memory *records_declare(const Sorting *s, const char *name, int count, const Value *first) {
  const RecordFormat *record = &s->plan->record;
  return build_registers(s->b, name, record->word,
                         POLYS(build_int(s->b, count), build_int(s->b, record->words)), first);
}

Memory *records_share(const Sorting *s, const char *name, PolyList dims) {
  LIST_DETACH(&dims);
  LIST_PUSH(builder_arena(s->b), &dims, build_int(s->b, s->plan->record.words));
  return build_shared(s->b, name, s->plan->record.word, dims, WIDEST_ACCESS);
}

static const Value *tag_mask(const Sorting *s) {
  return value_int(s->b, s->plan->record.word, (INT64_C(1) << s->plan->record.tag_bits) - 1);
}

void record_pack(const Sorting *s, Memory *records, const Poly *number, Keyed keyed) {
  Builder *b = s->b;
  const RecordFormat *record = &s->plan->record;
  const Value *word = value_cast(b, keyed.code, record->word);
  const Value *tag = keyed.tag ? value_cast(b, keyed.tag, record->word) : NULL;
  if (record->words > 1)
    build_store(b, value_element(b, records, POLYS(number, build_int(b, 1))), tag);
  else if (tag)
    word =
        value_binary(b, OP_BIT_OR,
                     value_binary(b, OP_SHIFT_LEFT, word, value_int(b, TYPE_I64, record->tag_bits)),
                     value_binary(b, OP_BIT_AND, tag, tag_mask(s)));
  build_store(b, value_element(b, records, POLYS(number, build_int(b, 0))), word);
}

Memory *records_pack(const Sorting *s, Keys keys) {
  Memory *records = records_declare(s, "records", s->plan->items, NULL);
  slots_open(s->b, keys.slots);
  record_pack(s, records, keys.item, keys_item(s, keys));
  slots_close(s->b, keys.slots);
  return records;
}

static const Value *record_word(const Sorting *s, Memory *records, PolyList indices, int number) {
  LIST_DETACH(&indices);
  LIST_PUSH(builder_arena(s->b), &indices, build_int(s->b, number));
  const Value *word = value_element(s->b, records, indices);
  return s->plan->is_reversed ? value_unary(s->b, OP_BIT_NOT, word) : word;
}

Keyed record_unpack(const Sorting *s, Memory *records, PolyList indices) {
  Builder *b = s->b;
  const RecordFormat *record = &s->plan->record;
  const Value *code = build_let(b, "record", record_word(s, records, indices, 0)), *tag = NULL;
  if (record->words > 1) {
    tag = record_word(s, records, indices, 1);
  } else if (record->tag_bits) {
    tag = value_binary(b, OP_BIT_AND, code, tag_mask(s));
    code = value_binary(b, OP_SHIFT_RIGHT, code, value_int(b, TYPE_I64, record->tag_bits));
  }
  return (Keyed){value_cast(b, code, key_code_type(s->rows->format)),
                 tag ? value_cast(b, tag, sorting_tag_type(s)) : NULL};
}
