// A launcher checks its sizes, tests what each module assumes, and follows a launch list.
#include "codegen/cuda/printer.h"

static void print_launch_list(Printer *printer, const Listing *listing) {
  int mark = printer->names.order.count;
  cuda_print_list_tests(printer, &listing->module->launches);
  cuda_print_steps(printer, listing);
  names_release(printer, mark);
}

static Code greater_bytes(Arena *arena, Code a, Code b) {
  if (!a.high && b.low >= 0) return b;
  if (text_equal(a.text, b.text) || (!b.high && a.low >= 0)) return a;
  return code_apply(arena, OP_MAX, TYPE_I64, (Code[]){a, b}, true);
}

static void print_scratch_function(Printer *printer, const Launcher *launcher) {
  int mark = printer->names.order.count;
  print_gap(printer);
  cuda_print_scratch_head(printer, launcher, "extern \"C\" ", " {");
  printer->depth++;
  Code bytes = code_integer(printer->arena, 0);
  for (int tier = 0; tier < TIER_COUNT; tier++)
    if (launcher->modules[tier])
      bytes =
          greater_bytes(printer->arena, bytes,
                        cuda_host_index(printer, launcher->modules[tier]->launches.scratch_bytes));
  print_line(printer, "return %s;", bytes.text);
  print_close(printer);
  names_release(printer, mark);
}

void cuda_print_launcher(Printer *printer, const Launcher *launcher, const Listing *listings) {
  int mark = printer->names.order.count;
  print_gap(printer);
  cuda_print_launcher_comment(printer, launcher);
  cuda_print_launcher_head(printer, launcher, "extern \"C\" ", " {");
  printer->depth++;
  cuda_print_call_tests(printer, launcher->modules[TIER_FAST]->program);
  int last = TIER_COUNT - 1;
  while (!launcher->modules[last]) last--;
  for (int tier = 0; tier < last; tier++) {
    if (!launcher->modules[tier]) continue;
    print_line(printer, "if (%s) {", cuda_module_test(printer, &listings[tier]).text);
    printer->depth++;
    print_launch_list(printer, &listings[tier]);
    print_close(printer);
  }
  print_launch_list(printer, &listings[last]);
  print_close(printer);
  names_release(printer, mark);
  print_scratch_function(printer, launcher);
}
