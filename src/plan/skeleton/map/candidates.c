// The tilings that are worth pricing for a map, and the cheapest of them.
//
// A thread may take several points along the fastest axis and the next, to have more loads in
// flight, and along any axis with reuse, to share what they read or compute. A block may spend its
// threads on one of those axes too. Pricing every pair would be slow, so each choice of points is
// priced in a few blocks, and only the best of those in all.
#include <math.h>

#include "base/integer.h"
#include "plan/choose/ranking.h"
#include "plan/skeleton/map/price.h"
#include "plan/skeleton/map/tiler.h"

enum { USUAL_THREADS = 256, FEW_THREADS = 128 };
enum { MOST_POINTS = 64, MOST_STAGED_POINTS = 16, MOST_ALONG_AXIS = 32, MOST_VARIED_AXES = 4 };
enum { MOST_UNROLLED_COST = 10000 }; // which compiles in a second or two
static const int ROW_THREADS[] = {32, 16, 8, 64, 128};

typedef struct {
  const Tiler *tiler;
  Arena *arena;
  Pricer pricer;
  Pattern pattern;
  Tiling trial;       // over typical extents, so that fitting it asks the class nothing
  AxisNumbers varied; // the axes along which a thread may take several points
  int64_t most_points;
  Ranking finalists; // each choice of points, in the best of its few blocks
} Search;

// ---- Pricing ----

// The points that fill the widest access of every tensor.
static int fullest_vector(const Search *search) {
  int points = 1;
  for (int i = 0; i < search->pattern.accesses.count; i++)
    points = (int)int_max(points, WIDEST_ACCESS / search->pattern.accesses.items[i].bytes);
  return (int)int_min(points, search->tiler->mapper->map->vector);
}

// Prices are a few percent out, and the plainest tiling is the one that is least often far slower
// than its price. So each step away from one vector a thread, in whole rows, must earn a margin.
static double margin(const Search *search) {
  const MeasuredMargins *margins = &MEASURED.map.margins;
  const TiledAxis *row = &search->trial.items[0];
  double narrowings = log2(fmax((double)fullest_vector(search) / row->thread, 1));
  double sum = margins->repeat * log2((double)row->thread / row->run) +
               narrowings * (search->pattern.has_halo[0] ? margins->narrow_halo : margins->narrow);
  int threads = 1;
  bool is_cut = false, has_part_rows = false;
  for (int i = 0; i < search->trial.count; i++) {
    const TiledAxis *axis = &search->trial.items[i];
    int run = axis->block > axis->thread ? axis->run : axis->thread;
    int apart = search->pattern.has_halo[i] ? axis->thread / run : axis->thread;
    sum += margins->point * log2(apart);
    if (i && !search->pattern.has_reuse[i]) sum += margins->unshared * log2(axis->thread);
    if (i && search->pattern.has_halo[i] && search->pattern.has_halo[i + 1])
      sum += margins->inner_halo * log2(run);
    threads *= axis->block / axis->thread;
    has_part_rows |= is_cut && axis->block > axis->thread;
    is_cut |= axis->block < search->pattern.extents[i];
  }
  if (has_part_rows && !search->tiler->staged.count) sum += margins->part_row;
  return threads > FEW_THREADS ? sum : sum + margins->small_block;
}

// What a schedule asks for is priced however much room it takes, as far as the GPU has that.
static bool has_room(const Search *search, MapPrice price) {
  const Mapper *mapper = search->tiler->mapper;
  if (search->tiler->is_pinned) return price.shared_bytes < mapper->plan->target.shared_per_block;
  int row_bytes = search->trial.items[0].block * type_bytes(mapper->places.items[0]->type);
  bool is_large = price.demand.warps * WARP_SIZE > FEW_THREADS && !mapper->map->bins.count;
  return price.held <= (is_large ? MEASURED.registers.held_in_large_block : LARGEST_WINDOW) &&
         price.shared_bytes < MOST_STAGED_BYTES &&
         (!search->tiler->staged.count || row_bytes <= MEASURED.limits.staged_row_bytes);
}

static double price_candidate(Search *search, const TileCandidate *candidate) {
  if (tiler_fit(search->tiler, candidate, &search->trial)) return INFINITY;
  MapPrice price = map_price_tiling(&search->pricer, &search->pattern, &search->trial);
  if (!has_room(search, price)) return INFINITY;
  return cost_of_launch(search->pricer.target, &price.demand).seconds * (1 + margin(search));
}

static void consider(Search *search, Ranking *ranking, TileCandidate candidate) {
  ranking_add(search->arena, ranking, &candidate, sizeof candidate,
              price_candidate(search, &candidate));
}

static const TileCandidate *ranked(const Ranking *ranking, int place) {
  return ranking->items[place].candidate;
}

// ---- Listing ----

// With the first `row_widths` of ROW_THREADS.
static void consider_blocks(Search *search, Ranking *ranking, const int *points, int row_widths) {
  for (int threads = USUAL_THREADS; threads >= FEW_THREADS; threads /= 2) {
    consider(search, ranking, (TileCandidate){points, .threads = threads});
    for (int i = 1; i < search->varied.count; i++) {
      int across = search->varied.items[i];
      for (int n = 0; n < row_widths && search->pattern.has_reuse[across]; n++)
        if (ROW_THREADS[n] < threads)
          consider(search, ranking, (TileCandidate){points, threads, across, ROW_THREADS[n]});
    }
  }
}

static void consider_points(Search *search, const int *points) {
  Ranking own = {0};
  consider_blocks(search, &own, points, search->tiler->staged.count ? 3 : 1);
  if (!own.count) return;
  TileCandidate best = *ranked(&own, 0);
  best.points = arena_copy(search->arena, points, (size_t)search->pattern.axes, sizeof *points);
  ranking_add(search->arena, &search->finalists, &best, sizeof best, own.items[0].seconds);
}

// Tries each power of two along the varied axes from the `depth`th on, with `most` points in all.
static void vary_points(Search *search, int *points, int depth, int64_t most) {
  if (depth == search->varied.count) {
    consider_points(search, points);
    return;
  }
  int axis = search->varied.items[depth];
  double longest = fmax(2 * search->pattern.extents[axis] - 1, 1);
  if (!axis) longest = fmax(longest, search->tiler->mapper->map->vector);
  for (int count = 1; count <= fmin(longest, (double)int_min(most, MOST_ALONG_AXIS)); count *= 2) {
    points[axis] = count;
    vary_points(search, points, depth + 1, most / count);
  }
  points[axis] = 1;
}

static void list_varied_axes(Search *search) {
  const Pattern *pattern = &search->pattern;
  AxisNumbers *varied = &search->varied;
  int count = pattern->axes - search->tiler->mapper->map->slice_axes;
  for (int i = 0; i < count && varied->count < MOST_VARIED_AXES; i++)
    if (!i || (pattern->extents[i] > 1 && (varied->count < 2 || pattern->has_reuse[i])))
      LIST_PUSH(search->arena, varied, i);
}

// ---- Choosing ----

static Ranking search_all(Search *search, int *points) {
  const Mapper *mapper = search->tiler->mapper;
  search->pattern = map_pattern(search->pricer.gauge, mapper->group, search->tiler->staged);
  for (int i = 0; i < mapper->axes.count; i++) {
    int64_t extent = (int64_t)fmin(search->pattern.extents[i], 0x1p60);
    LIST_PUSH(search->arena, &search->trial,
              (TiledAxis){mapper->axes.items[i].symbol,
                          .extent = poly_int(mapper->plan->algebra, extent)});
  }
  list_varied_axes(search);
  vary_points(
      search, points, 0,
      int_min(search->most_points, search->tiler->staged.count ? MOST_STAGED_POINTS : MOST_POINTS));
  Ranking best = {0};
  for (int i = 0; i < search->finalists.count; i++)
    consider_blocks(search, &best, ranked(&search->finalists, i)->points, COUNT_OF(ROW_THREADS));
  return best;
}

static void list_runners_up(const Search *search, const Ranking *best) {
  for (int i = 1; i < best->count; i++) {
    Tiling tiling = search->trial;
    tiling.items = arena_copy(search->arena, tiling.items, (size_t)tiling.count, sizeof(TiledAxis));
    tiler_fit(search->tiler, ranked(best, i), &tiling);
    LIST_PUSH(search->arena, &search->tiler->mapper->runners_up, tiling);
  }
}

static bool is_all_pinned(const Tiler *tiler) {
  const AxisList *axes = &tiler->mapper->axes;
  for (int i = 0; i < axes->count; i++)
    if (!knobs_get(tiler->pinned, KNOB_BLOCK, axes->items[i].symbol->name, 0) ||
        !knobs_get(tiler->pinned, KNOB_THREAD, axes->items[i].symbol->name, 0))
      return false;
  return true;
}

// Points that share a loop come from one row. If they are no vector, they leave the row a warp.
static int count_sharing_points(const Tiler *tiler) {
  enum { MOST_SHARING = 8 };
  const Mapper *mapper = tiler->mapper;
  if (mapper->map->vector > 1) return mapper->map->vector;
  return tiler_cover(tiler, poly_ceil_div_int(mapper->axes.items[0].extent, WARP_SIZE),
                     MOST_SHARING);
}

// A thread that loops has work enough in one point, and a map that cannot fill the GPU needs all
// the threads that its vectors leave it. Those have one candidate.
TileCandidate tiler_choose(const Tiler *tiler) {
  Mapper *mapper = tiler->mapper;
  Arena *arena = mapper->plan->arena;
  int *points = NEW_ARRAY(arena, int, mapper->axes.count + 1);
  for (int i = 0; i < mapper->axes.count; i++) points[i] = 1;
  TileCandidate plain = {points, .threads = USUAL_THREADS};
  if (is_all_pinned(tiler) || mapper->map->is_serial) return plain;
  int64_t most_points = int_max(MOST_UNROLLED_COST / int_max(map_unrolled_cost(mapper), 1), 1);
  if (mapper->map->shares_ranges) {
    points[0] = count_sharing_points(tiler);
    return plain;
  }
  if (tiler->staged.count || tiler_fills_gpu(tiler, mapper->map->vector)) {
    Gauge gauge = {mapper->plan, .class = tiler->class, .is_coarse = true};
    Search search = {tiler, arena, pricer_create(&gauge, mapper->group),
                     .most_points = most_points};
    Ranking best = search_all(&search, points);
    list_runners_up(&search, &best);
    return best.count ? *ranked(&best, 0) : plain;
  }
  points[0] = (int)int_min(mapper->map->vector, int_floor_power_of_two(most_points));
  return plain;
}
