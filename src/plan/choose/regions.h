// What the parts of the chooser share.
//
// A block's nodes stand in an agenda, an order that keeps the graph's edges. A region grows from a
// seed, takes nodes that stand after it, and then stands where its last member did:
//
//     top  W  half  Y      becomes      W  {top, Y}  half
//
// if `half` and Y read `top`. A node may join only if no path leads to it from the region through a
// node outside, for that one could then run neither before the region nor after it.
#ifndef PLAN_REGIONS_H
#define PLAN_REGIONS_H

#include "plan/analysis/graph.h"
#include "plan/schedule/pins.h"
#include "plan/skeleton/skeleton.h"

// A region's members lie within so many places of its seed, which keeps planning linear.
enum { FURTHEST_MEMBER = 256 };

typedef struct {
  NodeList nodes; // just one, until it has a group
  Group *group;
  int place; // in the agenda
} Region;
typedef LIST(Region *) RegionList;

typedef struct {
  RegionList order;
  Region **region_of; // by Node.number
} Agenda;

struct Grouping {
  Plan *plan;
  Pins *pins;
  int counted;        // tensors that the next two cover
  int *touches;       // by Tensor.id: how many tasks read or write it
  bool *is_asked_for; // by Tensor.id: the schedule wants it stored
  Table tensors;      // by task: the TensorList that it touches
  int taken;          // by the skeleton now being asked; 0 if it has not got that far
  int loop_depth;     // of the block being grouped, in loops on the host
  int trials;         // regions that were planned only to be weighed
  bool heeds_pins;    // a proposal that is only priced does not, nor does a helper
  bool is_bidding;    // it prices what a bid leaves, for which there are no more bids
  bool skips_stream;  // it plans a stream's tasks apart
  bool is_fine;       // as in a Gauge, for its trials
  bool is_helper;     // the tasks are made up, so all that they store is needed
  // Apart from this tensor, if a region has all the tasks that touch it.
  const Tensor *temporary;
  int temporary_touches;
};

// The nodes that a proposal may draw on.
typedef struct {
  const Agenda *agenda;
  int seed, end;        // places
  const NodeList *only; // or null
  NodeList left_out;
} Pool;

static inline int agenda_place(const Agenda *agenda, const Node *node) {
  return agenda->region_of[node->number]->place;
}

// ---- progress.c ----

// For a `while` on the host whose body is grouped: sets `progress`, and adds the helpers that keep
// it.
void add_loop_progress(Grouping *grouping, Group *group);

// ---- swap.c ----

// For a loop on the host whose body is not yet grouped: replaces `loop` by one that copies no
// temporary back to an array, where that pays, and adds the helpers around it.
void swap_buffers(Grouping *grouping, Group *group);

// ---- bookkeeping.c ----

// A store to a scalar that serves the loop, and that no schedule names.
Task *bookkeeping_task(const Task *loop, const Term *place, const Term *value);
// Whether one thread can run it in passing.
bool task_is_bookkeeping(const Task *task);
// For a loop on the host whose body is grouped: moves what it can of that into other launches.
void spare_launches(Plan *plan, Group *loop);
// If the last of several groups and the `next` both have one thread, moves the first into that.
void ride_before(Plan *plan, GroupList *groups, Group *next);

// ---- offer.c ----

typedef enum {
  REACH_ANY,
  REACH_RELATED,    // dependents, and the nodes that share a tensor with the seed
  REACH_DEPENDENTS, // the nodes that read what an offered one stores
} Reach;

// What stands behind an Offer.
struct Shortlist {
  Pool pool;
  Reach reach;
  int narrowed_from; // the place from which it is REACH_DEPENDENTS
  int passes;
  const Node *nodes[FURTHEST_MEMBER];
  Task *tasks[FURTHEST_MEMBER];
};

Grouping grouping_create(Plan *plan, Pins *pins, const TaskList *tasks);
Pool pool_create(const Agenda *agenda, int seed); // with all that is near enough
Offer offer_create(Grouping *grouping, const Pool *pool, Reach reach, Shortlist *shortlist);

// ---- filter.c ----

// The line of the schedule that governs the task's launch, or null.
Pin *grouping_launch_pin(const Grouping *grouping, const Task *task);
// Why the group does not do all that is pinned of it, or null.
const char *group_find_ignored_pin(Plan *plan, const Group *group);

// ---- propose.c ----

typedef struct {
  const char *reason;
  Span span;
} Refusal;

typedef struct {
  Group *group;     // null if every skeleton refuses
  NodeList members; // in the agenda's order; the seed comes first, even then
  Refusal refusal;
} Proposal;

// Plans the largest region that the first skeleton to accept the seed will grow from it. Its
// requirements stay in the plan until they are rolled back.
Proposal propose_default(Grouping *grouping, const Pool *pool);
// The same for one skeleton, whatever its estimate says. A refusal has no members.
Proposal propose_bid(Grouping *grouping, const Pool *pool, Skeleton skeleton);
// For a loop that every other skeleton refuses, alone.
Proposal propose_resident(Grouping *grouping, const Pool *pool, LoopOffer loop);

// ---- bids.c ----

// The default proposal, or a bid for its tasks that is cheaper.
Proposal propose_region(Grouping *grouping, const Pool *pool);

// ---- agenda.c ----

Agenda agenda_create(Arena *arena, const NodeList *nodes);
// The place of the first region among the members that is not one of them, or else their end.
int agenda_first_gap(const Agenda *agenda, const NodeList *members);
// Whether an edge leads to the region from a marked one. The marks are by distance from `seed`.
bool agenda_follows(const Agenda *agenda, const Region *region, int seed, const bool *is_marked);
// Those of `nodes` that a path leads to from one of `leaders`. All are in the agenda's order.
NodeList agenda_followers(Arena *arena, const Agenda *agenda, const NodeList *nodes,
                          const NodeList *leaders);
// The regions from the first member to the last, in the order that they would then run in.
// `joined` stands for the members.
RegionList agenda_arrange(Arena *arena, const Agenda *agenda, Region *joined);
// Puts that order in place. Returns its first place.
int agenda_join(Arena *arena, Agenda *agenda, Region *joined);

// ---- trial.c ----

// The members of the region that would be proposed. Adds its time to `seconds`, if that is given.
NodeList try_region(Grouping *grouping, const Pool *pool, double *seconds);
// The time of these nodes, grouped among themselves.
double price_nodes(Grouping *grouping, const Agenda *agenda, NodeList nodes);

// ---- contest.c ----

// Whether there is another way to group these members that is worth pricing.
bool is_contested(Arena *arena, const Agenda *agenda, const Proposal *proposal);
// Leaves out of the pool those that would save more time in other launches.
void settle_contests(Grouping *grouping, Pool *pool, const Proposal *proposal);

// ---- peak.c ----

// The most bytes of temporaries that are alive at once, as the regions run in turn.
double regions_peak_bytes(Plan *plan, const RegionList *regions);

#endif
