// What --explain says of a `resident` kernel.
#include "plan/skeleton/resident/draft.h"

static void remark_on_cut(const Draft *draft, int cut) {
  const ResidentPlan *resident = draft->resident;
  Text shares = {.arena = draft->plan->arena};
  for (int i = 0; i < draft->homes.count; i++) {
    const Home *home = &draft->homes.items[i];
    Share share = home->shares[cut];
    if (home->is_written && share.dim != WHOLE)
      text_printf(&shares, "%s%d along dimension %d of %s", shares.length ? ", " : "",
                  (int)share.each, share.dim, home->tensor->name);
  }
  bool is_spread = resident->spread > 1 && cut == resident->cuts.count - 1;
  group_remark(draft->plan, draft->group, "Each block of %s owns %s.",
               !is_spread             ? "independent problems"
               : resident->is_cluster ? "a cluster"
                                      : "the grid",
               text_string(&shares));
}

static const char *describe_step(Arena *arena, const ResidentStep *step) {
  static const char *const BARRIERS[] = {[BARRIER_NONE] = "",
                                         [BARRIER_BLOCK] = ", after a block's barrier",
                                         [BARRIER_SPREAD] = ", after a barrier across blocks"};
  Text text = {.arena = arena};
  text_printf(&text, "%s%s: %d thread%s", step->name, BARRIERS[step->barrier], step_threads(step),
              step_threads(step) > 1 ? "s" : "");
  for (int a = 0; a < step->axes.count; a++) {
    const StepAxis *axis = &step->axes.items[a];
    if (axis->span > 1)
      text_printf(&text, ", %d x %d along %s%s", axis->threads, axis->slots, axis->symbol->name,
                  axis_has_loop(axis) ? " in a loop" : "");
  }
  for (int i = 0; i < step->operands.count; i++) {
    const StepOperand *operand = &step->operands.items[i];
    if (operand->fetch != FETCH_IN_STEP)
      text_printf(&text, "; %s is %s", operand->read->read.tensor->name,
                  operand->fetch == FETCH_ONCE ? "held in registers"
                                               : "fetched an iteration ahead");
  }
  return text_string(&text);
}

static void remark_on_loops(const Draft *draft, const ResidentSteps *steps, bool is_in_loop) {
  for (int i = 0; i < steps->count; i++) {
    const ResidentStep *step = steps->items[i];
    if (step->loop)
      remark_on_loops(draft, &step->body, true);
    else if (is_in_loop)
      group_remark(draft->plan, draft->group, "%s.", describe_step(draft->plan->arena, step));
  }
}

void remark_on_draft(const Draft *draft) {
  group_remark(draft->plan, draft->group, "The loop over %s runs within the kernel.",
               draft->loop->name);
  for (int cut = 0; cut < draft->resident->cuts.count; cut++) remark_on_cut(draft, cut);
  remark_on_loops(draft, &draft->resident->steps, false);
}
