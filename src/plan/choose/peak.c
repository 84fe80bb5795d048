// How much scratch memory an order of regions needs, before anything is placed.
#include <math.h>

#include "plan/analysis/work.h"
#include "plan/choose/regions.h"

typedef struct {
  const Tensor *tensor;
  int first, last; // among the regions
} Life;

typedef struct {
  Arena *arena;
  Table by_tensor;
  LIST(Life *) lives;
} Lives;

static void touch(Lives *lives, const Region *region, const TensorList *tensors, Life when) {
  for (int i = 0; i < tensors->count; i++) {
    const Tensor *tensor = tensors->items[i];
    if (tensor->array || (region->group && LIST_HAS(&region->group->locals, tensor))) continue;
    Life *life = table_get_pointer(&lives->by_tensor, tensor);
    if (!life) {
      life = arena_copy(lives->arena, &(Life){tensor, when.first, 0}, 1, sizeof *life);
      table_put_pointer(&lives->by_tensor, tensor, life);
      LIST_PUSH(lives->arena, &lives->lives, life);
    }
    life->last = when.last;
  }
}

// What is read before it is written was alive from the start.
double regions_peak_bytes(Plan *plan, const RegionList *regions) {
  Lives lives = {plan->arena, .by_tensor = {.arena = plan->arena}};
  for (int i = 0; i < regions->count; i++) {
    const Region *region = regions->items[i];
    for (int n = 0; n < region->nodes.count; n++) {
      touch(&lives, region, &region->nodes.items[n]->writes, (Life){NULL, i, i});
      touch(&lives, region, &region->nodes.items[n]->reads, (Life){NULL, 0, i});
    }
  }
  Gauge gauge = {plan, .class = &plan->class};
  double *changes = NEW_ARRAY(plan->arena, double, regions->count + 1);
  for (int i = 0; i < lives.lives.count; i++) {
    const Life *life = lives.lives.items[i];
    double bytes = gauge_bytes(&gauge, life->tensor);
    changes[life->first] += bytes;
    changes[life->last + 1] -= bytes;
  }
  double alive = 0, peak = 0;
  for (int i = 0; i < regions->count; i++) peak = fmax(peak, alive += changes[i]);
  return peak;
}
