// Weighing a region against the other ways to group its members.
//
// A task that the region passed over, or a member that could lead into a later reduction, is a
// rival. Members that its region would also hold go wherever the predicted time is less:
//
//     Z[r, c] = 2 * B[r, c]            the seed, whose map could take Y
//     top[r] = max[c](X[r, c])         a rival
//     Y[r, c] = X[r, c] - top[r]       goes to the rival, which has X in registers already
#include "plan/choose/price.h"
#include "plan/choose/regions.h"

enum { MOST_RIVALS = 8, MOST_WEIGHED_SINGLY = 4 };
// Regions that a plan may try, beside one for each task. A trial costs as much as a real launch.
enum { MOST_TRIALS = 1024 };

typedef struct {
  Grouping *grouping;
  Arena *arena;
  Pool *pool;
  NodeList members;
} Contest;

static NodeList without(const Contest *contest, const NodeList *nodes, const NodeList *others) {
  return nodes_select(contest->arena, nodes, others, false);
}

// ---- Trying ----

static bool may_try_more(const Grouping *grouping) {
  return grouping->trials < MOST_TRIALS + grouping->plan->statements.count;
}

static Pool pool_around(const Contest *contest, const Node *seed) {
  return pool_create(contest->pool->agenda, agenda_place(contest->pool->agenda, seed));
}

static double price_among(const Contest *contest, NodeList nodes) {
  return price_nodes(contest->grouping, contest->pool->agenda, nodes);
}

static void give_up(Contest *contest, const NodeList *nodes) {
  for (int i = 0; i < nodes->count; i++)
    LIST_PUSH(contest->arena, &contest->pool->left_out, nodes->items[i]);
  if (nodes->count) contest->members = try_region(contest->grouping, contest->pool, NULL);
}

// ---- Rivals ----

static bool has_reduction(const Node *node) {
  return node->task->effect && node->task->effect->has_reduction;
}

// Whether a reduction soon after the member, outside its region, touches one of its tensors.
static bool could_lead(const Agenda *agenda, const Node *member, const NodeList *members) {
  enum { FURTHEST_REDUCTION = 16 };
  if (has_reduction(member)) return false;
  int place = agenda_place(agenda, member);
  for (int at = place + 1; at < agenda->order.count && at <= place + FURTHEST_REDUCTION; at++) {
    const Region *region = agenda->order.items[at];
    const Node *node = region->nodes.items[0];
    if (!region->group && has_reduction(node) && !LIST_HAS(members, node) &&
        nodes_share_tensor(node, member))
      return true;
  }
  return false;
}

// Whether the node could seed a region with a member that stands at or after it.
static bool could_draw(const Agenda *agenda, const Node *node, const NodeList *members) {
  if (LIST_HAS(members, node)) return could_lead(agenda, node, members);
  for (int i = members->count - 1;
       agenda_place(agenda, members->items[i]) > agenda_place(agenda, node); i--)
    if (nodes_share_tensor(node, members->items[i])) return true;
  return false;
}

// The nodes between the seed and the last member that have no group yet.
static NodeList find_between(Arena *arena, const Agenda *agenda, const NodeList *members) {
  NodeList between = {0};
  int last = agenda_place(agenda, members->items[members->count - 1]);
  for (int at = agenda_place(agenda, members->items[0]) + 1; at <= last; at++)
    if (!agenda->order.items[at]->group)
      LIST_PUSH(arena, &between, agenda->order.items[at]->nodes.items[0]);
  return between;
}

static bool feeds_any(const Node *node, const NodeList *nodes) {
  for (int i = 0; i < node->consumers.count; i++)
    if (LIST_HAS(nodes, node->consumers.items[i])) return true;
  return false;
}

// What feeds a rival is one too, as attention's scores are if a member reads only its totals.
static NodeList find_rivals(Arena *arena, const Agenda *agenda, const NodeList *members) {
  NodeList between = find_between(arena, agenda, members), rivals = {0};
  for (int i = between.count - 1; i >= 0; i--) {
    const Node *node = between.items[i];
    if (could_draw(agenda, node, members) || (!LIST_HAS(members, node) && feeds_any(node, &rivals)))
      LIST_PUSH(arena, &rivals, node);
  }
  return nodes_select(arena, &between, &rivals, true);
}

// The time of both regions, if the rival gets `yielded` and none of the rest of `contested`.
static double price_division(const Contest *contest, const NodeList *rival,
                             const NodeList *contested, const NodeList *yielded) {
  NodeList kept = without(contest, contested, yielded);
  return price_among(contest, without(contest, &contest->members, yielded)) +
         price_among(contest, without(contest, rival, &kept));
}

// Divides the tasks that both regions could hold. The rival gets all of them, none, or a single
// one, whichever is cheapest. It wins a tie, unless its own seed is among them.
static void divide(Contest *contest, const NodeList *rival) {
  NodeList contested = nodes_select(contest->arena, rival, &contest->members, true);
  if (!contested.count || contested.count == rival->count) return;
  NodeList best = contested;
  double least = price_division(contest, rival, &contested, &best);
  int singles = contested.count > 1 && contested.count <= MOST_WEIGHED_SINGLY ? contested.count : 0;
  for (int i = 0; i <= singles; i++) {
    NodeList yielded = {contested.items + i, i < singles, 0};
    double seconds = price_division(contest, rival, &contested, &yielded);
    if (!yielded.count && rival->items[0] == contested.items[0])
      seconds *= 1 - MEASURED.least_saving;
    if (seconds >= least) continue;
    least = seconds;
    best = yielded;
  }
  give_up(contest, &best);
}

static double price_halves(const Contest *contest, const NodeList *nodes, const NodeList *later) {
  return price_among(contest, without(contest, nodes, later)) + price_among(contest, *later);
}

// Where each of two regions feeds the other, one must run in two halves.
static void break_cycle(Contest *contest, const NodeList *rival) {
  const Agenda *agenda = contest->pool->agenda;
  NodeList ours = contest->members, theirs = without(contest, rival, &ours);
  NodeList our_later = agenda_followers(contest->arena, agenda, &ours, &theirs);
  NodeList their_later = agenda_followers(contest->arena, agenda, &theirs, &ours);
  if (our_later.count && their_later.count &&
      price_halves(contest, &ours, &our_later) + price_among(contest, theirs) <
          price_among(contest, ours) + price_halves(contest, &theirs, &their_later))
    give_up(contest, &our_later);
}

// Returns whether it weighed them all.
static bool face_rivals(Contest *contest) {
  NodeList faced = {0};
  for (int count = 0;; count++) {
    NodeList rivals = find_rivals(contest->arena, contest->pool->agenda, &contest->members);
    rivals = without(contest, &rivals, &faced);
    if (!rivals.count || count == MOST_RIVALS || !may_try_more(contest->grouping))
      return !rivals.count;
    Pool pool = pool_around(contest, rivals.items[0]);
    NodeList rival = try_region(contest->grouping, &pool, NULL);
    for (int i = 0; i < rival.count; i++) LIST_PUSH(contest->arena, &faced, rival.items[i]);
    divide(contest, &rival);
    break_cycle(contest, &rival);
  }
}

// ---- Members that gain nothing ----

// Those that were fetched from a distance, though they do not depend on the seed.
static NodeList find_strangers(Arena *arena, const Agenda *agenda, const NodeList *members) {
  NodeList dependents = agenda_followers(arena, agenda, members, &(NodeList){members->items, 1, 0});
  int adjacent = agenda_first_gap(agenda, members) - agenda_place(agenda, members->items[0]);
  NodeList distant = {members->items + adjacent, members->count - adjacent, 0};
  return nodes_select(arena, &distant, &dependents, false);
}

static void weigh_parting(Contest *contest, NodeList nodes) {
  if (nodes.count &&
      (1 - MEASURED.least_saving) * price_halves(contest, &contest->members, &nodes) <
          price_among(contest, contest->members))
    give_up(contest, &nodes);
}

static bool may_part(const Proposal *proposal) {
  return proposal->group && proposal->group->may_part;
}

bool is_contested(Arena *arena, const Agenda *agenda, const Proposal *proposal) {
  return may_part(proposal) || find_rivals(arena, agenda, &proposal->members).count ||
         find_strangers(arena, agenda, &proposal->members).count;
}

void settle_contests(Grouping *grouping, Pool *pool, const Proposal *proposal) {
  NodeList members = proposal->members;
  Contest contest = {grouping, grouping->plan->arena, pool, members};
  if (may_try_more(grouping)) {
    if (may_part(proposal))
      weigh_parting(&contest, (NodeList){members.items + 1, members.count - 1, 0});
    weigh_parting(&contest, find_strangers(contest.arena, pool->agenda, &contest.members));
    if (face_rivals(&contest)) return;
  }
  // With too much to weigh, it keeps only its neighbours and dependents.
  NodeList strangers = find_strangers(contest.arena, pool->agenda, &contest.members);
  give_up(&contest, &strangers);
}
