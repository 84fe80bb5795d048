// Checks a table, `const TAPS = [1, 4, 6, 4, 1]`. Its elements take one type as literals would, so
// a table of plain floats is loose. A kernel that reads one has it among its arrays.
#include <assert.h>

#include "frontend/checker.h"
#include "ir/scalar.h"

typedef struct {
  Checker *checker;
  Array *table;
  const Node *first_rows[MAX_RANK]; // the first list at each depth, which sets the shape
  LIST(Typed) elements;
} TableDraft;

// ---- Checking ----

static bool find_shape(TableDraft *draft, const Node *node) {
  Checker *checker = draft->checker;
  Array *table = draft->table;
  int64_t count = 1;
  for (; node->kind == NODE_TABLE; node = node->children[0]) {
    count *= node->count;
    if (node->count == 0)
      diagnostics_error(checker->diagnostics, node->span, "a table cannot be empty");
    else if (table->rank == MAX_RANK)
      checker_pass_limit(checker, node->span, "this table has more than %d dimensions", MAX_RANK);
    else if (count > MAX_TABLE_ELEMENTS)
      checker_pass_limit(checker, table->span,
                         "this table has more than %d elements; pass it as an array",
                         MAX_TABLE_ELEMENTS);
    if (node->count == 0 || checker_has_stopped(checker)) return false;
    draft->first_rows[table->rank] = node;
    table->dims[table->rank++] = typed_int(checker, node->span, node->count).expr;
  }
  return true;
}

static bool add_element(TableDraft *draft, const Node *node) {
  Checker *checker = draft->checker;
  Typed element = check_expression(checker, node);
  LIST_PUSH(checker->arena, &draft->elements, element);
  if (!typed_is_valid(element) || typed_is_constant(element)) return typed_is_valid(element);
  diagnostics_error(checker->diagnostics, node->span,
                    "a table's elements must be made of numbers and constants");
  diagnostics_help(checker->diagnostics, "declare a temporary, and store to its elements");
  return false;
}

static void report_ragged(const TableDraft *draft, const Node *node, int axis) {
  Diagnostics *diagnostics = draft->checker->diagnostics;
  const Node *first = draft->first_rows[axis - 1]->children[0];
  if (axis == draft->table->rank)
    diagnostics_error(diagnostics, node->span, "expected a number here, not a row");
  else
    diagnostics_error(diagnostics, node->span, "expected a row of %d here", first->count);
  diagnostics_note(diagnostics, first->span, "a table is rectangular, and this sets its shape");
}

static bool add_elements(TableDraft *draft, const Node *node, int axis) {
  bool is_row = node->kind == NODE_TABLE;
  if (axis == draft->table->rank && !is_row) return add_element(draft, node);
  if (axis == draft->table->rank || !is_row || node->count != draft->first_rows[axis]->count) {
    report_ragged(draft, node, axis);
    return false;
  }
  for (int i = 0; i < node->count; i++)
    if (!add_elements(draft, node->children[i], axis + 1)) return false;
  return true;
}

// Gives the table its type. One of mixed integers must hold them all.
static bool convert_elements(TableDraft *draft) {
  Checker *checker = draft->checker;
  Typed *values = draft->elements.items;
  int count = draft->elements.count;
  assert(count > 0 && values);
  Type type = typed_meet_or_bool(checker, values, count);
  for (int i = 0; i < count && type_is_integer(type); i++)
    if (type == TYPE_U32 && !scalar_fits(values[i].expr->constant, type)) type = TYPE_I64;
  if (type_is_float(type)) typed_unify(checker, values, count, true);
  Scalar *elements = NEW_ARRAY(checker->arena, Scalar, count);
  draft->table->elements = elements;
  draft->table->type = type_is_float(type) ? typed_type(values[0]) : type;
  for (int i = 0; i < count; i++) {
    elements[i] = scalar_cast(values[i].expr->constant, draft->table->type);
    if (type_is_float(type) || scalar_fits(values[i].expr->constant, type)) continue;
    diagnostics_error(checker->diagnostics, values[i].expr->span,
                      "no integer type holds both this and the table's largest element");
    return false;
  }
  return true;
}

struct ConstantTable {
  Array array; // in no Program
  bool is_loose;
  Table readers; // by Program: the Binding of its copy there
};

ConstantTable *check_table(Checker *checker, Name name, const Node *node) {
  ConstantTable *table = NEW(checker->arena, ConstantTable);
  table->array = (Array){ARRAY_TABLE, .name = name.text, .span = name.span};
  table->readers.arena = checker->arena;
  TableDraft draft = {checker, .table = &table->array};
  if (!find_shape(&draft, node) || !add_elements(&draft, node, 0) || !convert_elements(&draft))
    return NULL;
  table->is_loose = draft.elements.items[0].is_loose;
  return table;
}

void table_bind(Binding *binding, ConstantTable *table) {
  binding->kind = table ? BINDING_TABLE : BINDING_BROKEN;
  binding->role = "a table";
  binding->table = table;
}

// ---- Reading ----

int table_rank(const ConstantTable *table) { return table->array.rank; }

Binding *table_array(Checker *checker, const Binding *named) {
  ConstantTable *table = named->table;
  Program *program = checker->program;
  Binding *binding = table_get_pointer(&table->readers, program);
  if (binding) return binding;
  binding = NEW(checker->arena, Binding);
  *binding = (Binding){BINDING_ARRAY, named->name, named->role, .is_loose = table->is_loose};
  binding->array = arena_copy(checker->arena, &table->array, 1, sizeof table->array);
  binding->array->id = program->arrays.count;
  LIST_PUSH(checker->arena, &program->arrays, binding->array);
  binding->dims = NEW_ARRAY(checker->arena, Typed, table->array.rank);
  for (int axis = 0; axis < table->array.rank; axis++)
    binding->dims[axis] = (Typed){table->array.dims[axis], .size = 1};
  table_put_pointer(&table->readers, program, binding);
  return binding;
}

Typed table_folded(Checker *checker, Typed read, const Typed *subscripts) {
  if (!typed_is_valid(read) || read.expr->read.array->role != ARRAY_TABLE) return read;
  const Array *table = read.expr->read.array;
  int64_t place = 0;
  for (int axis = 0; axis < table->rank; axis++) {
    Scalar size = table->dims[axis]->constant;
    if (!typed_is_constant(subscripts[axis]) || subscripts[axis].expr->constant.u >= size.u)
      return read;
    place = place * size.i + subscripts[axis].expr->constant.i;
  }
  Typed element = typed_constant(checker, read.expr->span, table->elements[place]);
  return typed_as_loose_as(element, &read, 1);
}
