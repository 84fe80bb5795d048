// A map's vector: how many neighbouring points a thread takes along the fastest axis, and the
// alignment that lets it access them at once.
#include "base/integer.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/map/steps.h"

// Asks for the alignment that lets an access take `most` elements at once along an axis, and
// returns how many it can.
static int align_access(Mapper *mapper, const Term *access, const Symbol *axis, int most) {
  const Tensor *tensor = access->read.tensor;
  SizeClass *class = &mapper->plan->class;
  int bytes = type_bytes(tensor->type);
  int width = class_align_tensor(class, tensor, (int)int_min(most * bytes, WIDEST_ACCESS)) / bytes;
  for (int i = 0; i < access->symbols.count; i++) {
    const Symbol *other = access->symbols.items[i];
    bool moves = other != axis && (!symbol_is_host(other) || !poly_is_steady(other->poly));
    const Poly *step = moves ? access_step(access, other) : NULL;
    if (step && !poly_equals_int(step, 1)) width = (int)class_require_alignment(class, step, width);
  }
  // What is left is where the rows start. Its constant part is met by a shift, or by a wider
  // window.
  const Poly *start = access_offset(access);
  for (int i = 0; i < access->symbols.count; i++)
    if (!poly_is_steady(access->symbols.items[i]->poly))
      start = poly_replace(start, access->symbols.items[i], poly_int(class->algebra, 0));
  width = (int)class_require_alignment(class, poly_add_int(start, -start->constant), width);
  // A window runs into the end of a row, where it should not have to split a vector.
  if (mapper->map->sliding || map_has_overlap(mapper, axis))
    class_require_whole_tiles(class, tensor->dims[tensor->rank - 1], width);
  return width;
}

// Sixteen bytes of the widest type that streams along the fastest axis.
static int natural_vector(const Mapper *mapper) {
  int bytes = 0;
  for (int side = 0; side < 2; side++) {
    const TermList *accesses = side ? &mapper->reads : &mapper->places;
    for (int i = 0; i < accesses->count; i++)
      if (map_streams(mapper, accesses->items[i]) &&
          access_is_contiguous(accesses->items[i], mapper->axes.items[0].symbol))
        bytes = (int)int_max(bytes, type_bytes(accesses->items[i]->type));
  }
  return bytes ? WIDEST_ACCESS / bytes : 1;
}

// A store that is atomic, masked or checked goes out one element at a time.
static bool is_stored_plainly(const Mapper *mapper, const Term *place) {
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    const Task *task = mapper->group->tasks.items[i];
    const Term *store = task_store(task);
    if (store->store.place == place && (store != task->effect || store->store.is_atomic))
      return false;
  }
  return true;
}

// Stores that could not be vectors would leave gaps between neighbouring threads, so their
// alignment limits everything. A load just falls back to narrower accesses.
int map_choose_vector(Mapper *mapper) {
  int pinned = knobs_get(&mapper->group->pinned, KNOB_VECTOR, NULL, 0);
  if (!mapper->axes.count || mapper->plan->switched_off & SWITCH_OFF_VECTORS)
    return pinned ? pinned : 1;
  const Symbol *fastest = mapper->axes.items[0].symbol;
  const Term *sliding = mapper->map->sliding;
  int vector = pinned ? pinned : mapper->map->is_serial ? 1 : natural_vector(mapper);
  // Stores are a small part of a long window's work. With no rows to share, it takes a longer run.
  if (sliding && !pinned && map_slides_in_line(mapper, sliding))
    vector = (int)int_clamp(2 * (int64_t)natural_vector(mapper), MEASURED.sliding.shortest_run,
                            MEASURED.sliding.longest_run);
  for (int i = 0; i < mapper->places.count && vector > 1; i++) {
    const Term *place = mapper->places.items[i];
    if (!map_streams(mapper, place) || !access_is_contiguous(place, fastest)) continue;
    int width = align_access(mapper, place, fastest, vector);
    if (!pinned && !sliding) vector = is_stored_plainly(mapper, place) ? width : 1;
  }
  const Symbol *taps = sliding ? sliding->bound.items[sliding->bound.count - 1] : NULL;
  for (int i = 0; i < mapper->reads.count && vector > 1; i++) {
    const Term *read = read_without_edges(mapper->reads.items[i]);
    const Axis *across = map_transposed_axis(mapper, read);
    const Poly *step = access_step(read, fastest);
    if (across && map_wants_shared_tile(mapper, read))
      align_access(mapper, read, across->symbol, vector);
    else if (step && poly_is_int(step, NULL) && term_uses(read, fastest))
      align_access(mapper, read, fastest, vector);
    else if (taps && access_is_contiguous(read, taps))
      align_access(mapper, read, taps, vector);
  }
  // A scatter tests each point apart, unless whole vectors of them are known to exist.
  if (mapper->map->bins.count)
    class_require_multiple(&mapper->plan->class, mapper->axes.items[0].extent, vector);
  return vector;
}
