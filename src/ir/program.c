// Questions about a Program's parts.
#include "ir/program.h"

int64_t table_element_count(const Array *table) {
  int64_t count = 1;
  for (int axis = 0; axis < table->rank; axis++) count *= table->dims[axis]->constant.i;
  return count;
}
