// The figures behind a report (explanation.c), what they show to be wrong (faults.c) and worth
// trying (changes.c), and their wording (wording.c), which the text and the page share.
#ifndef REPORT_EXPLANATION_H
#define REPORT_EXPLANATION_H

#include "plan/choose/price.h"
#include "report/report.h"
#include "report/trace.h"

// Past this, a run's launches are neither listed nor counted.
enum { MAX_LISTED_LAUNCHES = 1 << 14 };

// One launch that a run makes.
typedef struct {
  int number; // of its kernel
  int64_t grid[3];
  double blocks, waves;
} Occurrence;

// A kernel, as of its first launch.
typedef struct {
  const Kernel *kernel;
  const Group *group;
  int launches; // 0 if every grid is empty, and then nothing below is set
  Occurrence first;
  bool is_main; // the group's tiling and layout describe this one of its kernels
  int threads;
  KernelUsage usage;
  Occupancy occupancy;
  Price price;    // within a loop on the host, at the mean of the sizes that change
  double seconds; // for all its launches
  TrafficList traffic;
  double requested_bytes; // of global memory, in whole sectors; 0 if some are unknown
  Remarks guards;         // the comparisons of indices that remain
  AccessList checks;      // the subscripts that it checks as it runs
} KernelFigures;

typedef struct {
  Work work;
  double intensity; // operations for each byte
  double moving_seconds, computing_seconds;
} Roofline;

// What costs most.
typedef struct {
  const char *kind; // one of a few words, which docs/explain.md lists
  const char *text;
  const Traffic *traffic; // the access to blame, or null
} Fault;

// What the user could ask for instead.
typedef struct {
  const char *text;
  double seconds; // predicted
} Change;
typedef LIST(Change) ChangeList;

struct Explanation {
  Arena *arena;
  const Plan *plan;
  const Module *module;
  const Arguments *arguments;
  KernelFigures *kernels; // by Launch.number
  LIST(Occurrence) occurrences;
  bool has_more_launches;
  int64_t scratch_bytes;
  Roofline roofline;
  double predicted_seconds;
  LIST(const KernelFigures *) by_time; // those that are launched, the longest first
  Fault fault;                         // all null if nothing is launched
  ChangeList changes;                  // each goes further than the one before, and gains more
};

// The least time that the roofline allows.
double explanation_floor(const Explanation *explanation);

Fault find_fault(const Explanation *explanation);
// Whether its requests cost so much more than they need that a reader should look.
bool traffic_is_wasteful(const Traffic *traffic);
ChangeList find_changes(const Explanation *explanation, const PlanRequest *request);

// ---- wording.c ----

typedef struct {
  const char *label; // empty where it goes on from the line before
  const char *text;
  bool is_bad;
} Finding;
typedef LIST(Finding) Findings;

// A table of strings, whose first row holds the headings. It has no rows if there is nothing to
// say.
enum { MAX_COLUMNS = 6 };
typedef struct {
  const char *cells[MAX_COLUMNS]; // ended early by null
  bool is_bad;
} SheetRow;
typedef LIST(SheetRow) Sheet;

const char *wording_title(const Explanation *explanation);
const char *wording_launch_title(const Explanation *explanation, const KernelFigures *figures);
Findings wording_verdict(const Explanation *explanation);
Sheet wording_launches(const Explanation *explanation);
Findings wording_overview(const Explanation *explanation);
// What the launch computes and why, and what it uses.
Findings wording_decisions(const Explanation *explanation, const KernelFigures *figures);
Findings wording_resources(const Explanation *explanation, const KernelFigures *figures);
Sheet wording_mapping(const Explanation *explanation, const KernelFigures *figures);
Sheet wording_traffic(const Explanation *explanation, const KernelFigures *figures);
// What it tests as it runs, and why it is no other kind of kernel.
Findings wording_footnotes(const Explanation *explanation, const KernelFigures *figures);

const char *wording_statements(Arena *arena, const Group *group);
const char *wording_scaled(Arena *arena, double value, const char *unit);
const char *wording_cost(Arena *arena, const Traffic *traffic);
const char *wording_duration(Arena *arena, double seconds);
const char *wording_schedule(const Explanation *explanation, const char *line_end);
// Where along an axis thread `t`'s register `r` lies within its block's tile.
const char *wording_formula(const Explanation *explanation, const Group *group, int axis);
// Not every axis has an extent that the host knows; such a one gives -1.
int64_t explanation_extent(const Explanation *explanation, const TiledAxis *axis);

const char *traffic_kind_name(TrafficKind kind);
const char *bound_name(Bound bound);
const char *space_name(Space space);
const char *occupancy_limit_name(OccupancyLimit limit);

#endif
