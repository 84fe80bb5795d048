// The order in which a block's regions run.
#include "plan/choose/regions.h"

Agenda agenda_create(Arena *arena, const NodeList *nodes) {
  Agenda agenda = {.region_of = NEW_ARRAY(arena, Region *, nodes->count)};
  for (int i = 0; i < nodes->count; i++) {
    Region *region = agenda.region_of[i] = NEW(arena, Region);
    *region = (Region){{&nodes->items[i], 1, 0}, .place = i};
    LIST_PUSH(arena, &agenda.order, region);
  }
  return agenda;
}

int agenda_first_gap(const Agenda *agenda, const NodeList *members) {
  int seed = agenda_place(agenda, members->items[0]), count = 1;
  while (count < members->count && agenda_place(agenda, members->items[count]) == seed + count)
    count++;
  return seed + count;
}

bool agenda_follows(const Agenda *agenda, const Region *region, int seed, const bool *is_marked) {
  for (int i = 0; i < region->nodes.count; i++) {
    const NodeList *predecessors = &region->nodes.items[i]->predecessors;
    for (int n = 0; n < predecessors->count; n++) {
      int place = agenda_place(agenda, predecessors->items[n]);
      if (place >= seed && place < region->place && is_marked[place - seed]) return true;
    }
  }
  return false;
}

NodeList agenda_followers(Arena *arena, const Agenda *agenda, const NodeList *nodes,
                          const NodeList *leaders) {
  NodeList followers = {0};
  if (!nodes->count || !leaders->count) return followers;
  int first = agenda_place(agenda, leaders->items[0]);
  int last = agenda_place(agenda, nodes->items[nodes->count - 1]);
  bool *is_marked = NEW_ARRAY(arena, bool, last > first ? last - first + 1 : 1);
  for (int at = first; at <= last; at++) {
    const Region *region = agenda->order.items[at];
    bool follows = agenda_follows(agenda, region, first, is_marked);
    is_marked[at - first] = follows || LIST_HAS(leaders, region->nodes.items[0]);
    if (follows && LIST_HAS(nodes, region->nodes.items[0]))
      LIST_PUSH(arena, &followers, region->nodes.items[0]);
  }
  return followers;
}

RegionList agenda_arrange(Arena *arena, const Agenda *agenda, Region *joined) {
  const NodeList *members = &joined->nodes;
  int seed = agenda_place(agenda, members->items[0]);
  bool is_late[FURTHEST_MEMBER] = {false};
  RegionList arranged = {0}, later = {0};
  for (int at = seed, member = 0; member < members->count; at++) {
    Region *region = agenda->order.items[at];
    bool is_member = region->nodes.items[0] == members->items[member];
    member += is_member;
    is_late[at - seed] = is_member || agenda_follows(agenda, region, seed, is_late);
    if (!is_member) LIST_PUSH(arena, is_late[at - seed] ? &later : &arranged, region);
  }
  LIST_PUSH(arena, &arranged, joined);
  for (int i = 0; i < later.count; i++) LIST_PUSH(arena, &arranged, later.items[i]);
  return arranged;
}

int agenda_join(Arena *arena, Agenda *agenda, Region *joined) {
  const NodeList *members = &joined->nodes;
  RegionList arranged = agenda_arrange(arena, agenda, joined);
  int first = agenda_place(agenda, members->items[0]) + members->count - 1;
  for (int i = 0; i < members->count; i++) agenda->region_of[members->items[i]->number] = joined;
  for (int i = 0; i < arranged.count; i++) {
    agenda->order.items[first + i] = arranged.items[i];
    arranged.items[i]->place = first + i;
  }
  return first;
}
