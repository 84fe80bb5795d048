#include "api/explain.h"

void explain_add(Arena *arena, Report *report, const Lowered *lowered, const Arguments *arguments,
                 const Binary *binary, const PlanRequest *request) {
  const Module *module = lowered->module;
  KernelUsage *usages = NEW_ARRAY(arena, KernelUsage, module->kernels.count);
  for (int i = 0; binary && i < module->kernels.count; i++) {
    CubinUsage usage;
    if (cubin_find_usage(binary->items[i], &usage))
      usages[i] = (KernelUsage){true, usage.registers, usage.spill_store_bytes};
  }
  const Explanation *explanation =
      explanation_create(lowered->plan, module, arguments, usages, request);
  LIST_PUSH(arena, &report->explanations, explanation);
}
