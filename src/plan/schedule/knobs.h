// Knobs: the choices about one launch that a schedule can write down. One table (knobs.c) drives
// the schedule's checker, its printer and the tuner.
//
// A skeleton's planner reads the knobs that the user pinned, and records every choice that it made.
// Any pin that it did not record with the same value is refused for it, so none is ever ignored.
#ifndef PLAN_KNOBS_H
#define PLAN_KNOBS_H

#include "ir/schedule.h"

typedef enum {
  KNOB_SKELETON,
  KNOB_UNIT,
  KNOB_METHOD,
  KNOB_BLOCK,
  KNOB_WARP,
  KNOB_THREAD,
  KNOB_ORDER,
  KNOB_SPLIT,
  KNOB_CLUSTER,
  KNOB_BALANCE,
  KNOB_SPREAD,
  KNOB_BATCH,
  KNOB_WARPS,
  KNOB_CARRY,
  KNOB_SHARED,
  KNOB_PAD,
  KNOB_SWIZZLE,
  KNOB_CONSTANT,
  KNOB_PRIVATE,
  KNOB_STAGES,
  KNOB_STEPS,
  KNOB_PREFETCH,
  KNOB_VECTOR,
  KNOB_INLINE,
  KNOB_MATERIALIZE,
  KNOB_STRIPS,
  KNOB_COUNT,
} Knob;

typedef enum {
  KNOB_FORM_FLAG,       // inline
  KNOB_FORM_NUMBER,     // stages(3)
  KNOB_FORM_WORD,       // unit(mma)
  KNOB_FORM_PER_INDEX,  // block(i=64)
  KNOB_FORM_PER_ARRAY,  // pad(A=1)
  KNOB_FORM_INDEX_LIST, // order(j, i)
  KNOB_FORM_ARRAY_LIST, // shared(A, B)
} KnobForm;

typedef struct {
  const char *name;
  KnobForm form;
  int least, most;          // of a number
  const char *const *words; // ended by null; the knob's value is a word's place here
} KnobInfo;

const KnobInfo *knob_info(Knob knob);
Knob knob_named(const char *name); // or KNOB_COUNT
bool knob_takes_indices(Knob knob);
bool knob_takes_arrays(Knob knob);

// In the order of the words of `skeleton` and `unit`. Skeletons are tried in this order too.
typedef enum {
  SKELETON_SORT,
  SKELETON_STREAM,
  SKELETON_CONTRACT,
  SKELETON_SCAN,
  SKELETON_REDUCE,
  SKELETON_STENCIL,
  SKELETON_MAP,
  SKELETON_RESIDENT
} Skeleton;
enum { SKELETON_COUNT = SKELETON_RESIDENT + 1 };
typedef enum { UNIT_SIMT, UNIT_MMA, UNIT_WGMMA } Unit;

typedef struct {
  const char *name; // of an index's symbol or a tensor; null for a lone number or word
  int value;        // 1 in a list
} KnobEntry;

typedef struct {
  bool is_set; // it may still have no entries, as `shared()` has none
  Span span;
  LIST(KnobEntry) entries;
} KnobSetting;

typedef struct {
  KnobSetting settings[KNOB_COUNT];
} Knobs;

bool knobs_has(const Knobs *knobs, Knob knob);
// The value for `name`, which is null for a lone number or word, or `otherwise` if there is none.
int knobs_get(const Knobs *knobs, Knob knob, const char *name, int otherwise);
// Whether any knob has an entry for the index.
bool knobs_name_index(const Knobs *knobs, const char *name);
// Whether any has one for an index that is merged from these two, and perhaps from others.
bool knobs_name_merged(Arena *arena, const Knobs *knobs, const char *outer, const char *inner);
// Adds or replaces an entry.
void knobs_set(Arena *arena, Knobs *knobs, Knob knob, const char *name, int value);
// Sets a list with nothing in it yet.
void knobs_set_empty(Knobs *knobs, Knob knob);
Knobs knobs_copy(Arena *arena, const Knobs *knobs);

#endif
