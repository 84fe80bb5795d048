// A freed kernel's residences that graphs still need become orphans. Freeing any kernel frees the
// orphans whose graphs have gone.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/residence.h"

#include <stdatomic.h>
#include <stdlib.h>

// It has no lock, which a fork could leave held: one residence is pushed, or all are taken.
static _Atomic(Residence *) orphans;

hier_status residence_get(Executor *executor, const Gpu *gpu, Residence **residence) {
  Residence *found = executor->residences;
  while (found && found->gpu.id != gpu->id) found = found->next;
  if (!found) {
    found = calloc(1, sizeof *found);
    if (!found) return FAIL_OUT_OF_MEMORY();
    found->gpu = *gpu;
    found->next = executor->residences;
    executor->residences = found;
  }
  *residence = found;
  return HIER_OK;
}

void residence_sweep(Residence *residence, bool context_lives) {
  for (Workspace *workspace; (workspace = workspace_pool_remove_unused(&residence->workspaces));) {
    if (context_lives) faults_hand_over(&residence->faults, workspace, residence);
    faults_forget(&residence->faults, workspace);
    workspace_free(workspace, context_lives);
  }
}

static bool is_in_a_graph(const Residence *residence) {
  return residence->graphs.alive || workspace_pool_is_in_a_graph(&residence->workspaces);
}

static void add_orphan(Residence *residence) {
  residence->next = orphans;
  while (!atomic_compare_exchange_weak(&orphans, &residence->next, residence)) continue;
}

static void free_residence(Residence *residence) {
  Cleaning cleaning = gpu_begin_cleaning(&residence->gpu);
  workspace_pool_free(&residence->workspaces, cleaning.context_lives);
  modules_free(&residence->modules, cleaning.context_lives);
  loop_tester_free(&residence->loop_tester, cleaning.context_lives);
  faults_free(&residence->faults, cleaning.context_lives);
  gpu_end_cleaning(cleaning);
  free(residence);
}

static void free_or_orphan(Residence *first) {
  for (Residence *at = first, *next = NULL; at; at = next) {
    next = at->next;
    if (is_in_a_graph(at))
      add_orphan(at);
    else
      free_residence(at);
  }
}

void executor_free(Executor *executor) {
  // Freeing waits for the runs in flight, but an orphan frees nothing yet.
  for (const Residence *at = executor->residences; at; at = at->next)
    if (is_in_a_graph(at)) gpu_drain(&at->gpu);
  free_or_orphan(atomic_exchange(&orphans, NULL));
  free_or_orphan(atomic_exchange(&executor->residences, NULL));
}

#endif
