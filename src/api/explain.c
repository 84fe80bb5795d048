#include "api/explain.h"

#include "codegen/kernel.h"
#include "plan/plan.h"

void explain_add(Report *report, const Lowered *lowered, const Arguments *arguments,
                 const Binary *binary) {
  Arena *arena = lowered->plan->arena;
  const Module *module = lowered->module;
  KernelUsage *usages = NEW_ARRAY(arena, KernelUsage, module->kernels.count);
  for (int i = 0; binary && i < module->kernels.count; i++) {
    BinaryUsage usage;
    if (binary_find_usage(binary, module->kernels.items[i]->shape.name, &usage))
      usages[i] = (KernelUsage){true, usage.registers, usage.spill_store_bytes};
  }
  const Explanation *explanation = explanation_create(lowered->plan, module, arguments, usages);
  LIST_PUSH(arena, &report->explanations, explanation);
}
