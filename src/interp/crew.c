// Shares one long statement among the host's cores. Each member of the crew is a machine of its
// own, with the leader's variables and arrays, and takes one stretch of the points. It sees the
// results that the leader has kept, so a total that every point reads is not found again.
#include <stdatomic.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "interp/machine.h"

typedef struct Crew Crew;

typedef struct {
  Crew *crew;
  Machine machine;
  Arena messages;
  Diagnostics diagnostics;
  int64_t from, to, reported_steps;
} Member;

struct Crew {
  Machine *leader;
  const SharedWork *work;
  Member *members;
  _Atomic int64_t steps;
  atomic_bool is_stopped;
};

static bool report_to_crew(void *context, double fraction) {
  (void)fraction;
  Member *member = context;
  member->crew->steps += member->machine.steps - member->reported_steps;
  member->reported_steps = member->machine.steps;
  return !member->crew->is_stopped;
}

static bool report_to_caller(void *context, double fraction) {
  (void)fraction;
  Crew *crew = context;
  const Machine *leader = crew->leader;
  double done = fmin((double)(leader->steps + crew->steps) / leader->expected_steps, 1);
  crew->is_stopped = !leader->progress.report(leader->progress.context, done);
  return !crew->is_stopped;
}

static void compute(Machine *machine, void *context) {
  const Member *member = context;
  machine_follow(machine, member->crew->leader);
  member->crew->work->compute(machine, member->from, member->to, member->crew->work->context);
}

static void finish(Machine *machine, void *context) {
  const SharedWork *work = ((Member *)context)->crew->work;
  work->finish(machine, work->context);
}

static bool compute_stretch(void *crew, int number) {
  Member *member = &((Crew *)crew)->members[number];
  return machine_try(&member->machine, compute, member) == INTERP_OK;
}

static bool finish_stretch(void *crew, int number) {
  Member *member = &((Crew *)crew)->members[number];
  return machine_try(&member->machine, finish, member) == INTERP_OK;
}

static void enlist(Crew *crew, int count, int64_t from, int64_t to) {
  int64_t share = (to - from) / count, rest = (to - from) % count;
  for (int i = 0; i < count; i++) {
    Member *member = &crew->members[i];
    *member = (Member){crew, .diagnostics.arena = &member->messages, .from = from};
    member->to = from += share + (i < rest);
    member->machine = (Machine){crew->leader->program, &member->diagnostics,
                                .progress = {report_to_crew, member}};
  }
}

void crew_run(Machine *leader, const SharedWork *work, int64_t from, int64_t to) {
  int count = to - from < parallel_width() ? (int)(to - from) : parallel_width();
  Crew crew = {leader, work, .members = calloc((size_t)count, sizeof(Member))};
  if (!crew.members) machine_stop(leader, INTERP_OUT_OF_MEMORY);
  enlist(&crew, count, from, to);
  Progress progress = {leader->progress.report ? report_to_caller : NULL, &crew};
  if (parallel_for(count, compute_stretch, &crew, progress))
    parallel_for(count, finish_stretch, &crew, (Progress){0});

  InterpStatus status = INTERP_OK;
  for (int i = count - 1; i >= 0; i--) {
    Member *member = &crew.members[i];
    if (member->machine.status != INTERP_OK) {
      status = member->machine.status;
      from = member->from;
      to = member->to;
    }
    leader->steps += member->machine.steps;
    machine_free(&member->machine);
    arena_free(&member->messages);
  }
  free(crew.members);
  if (crew.is_stopped) machine_stop(leader, INTERP_STOPPED);
  // The first stretch with a fault is run again, so that the leader words it.
  if (status == INTERP_OUT_OF_BOUNDS) work->compute(leader, from, to, work->context);
  if (status != INTERP_OK) machine_stop(leader, status);
}
