#include "plan/schedule/knobs.h"

#include <string.h>

// Far above what any device can honour, which the planners then explain with the numbers; these
// only keep their arithmetic within an int.
enum { LARGEST_TILE = 1 << 20 };

static const char *const SKELETONS[] = {"sort",    "stream", "contract", "scan", "reduce",
                                        "stencil", "map",    "resident", NULL};
static const char *const CARRIES[] = {"loop", "chain", NULL};
static const char *const METHODS[] = {"merge", "filter", "histogram", "radix", NULL};
static const char *const UNITS[] = {"simt", "mma", "wgmma", NULL};

static const KnobInfo KNOBS[KNOB_COUNT] = {
    [KNOB_SKELETON] = {"skeleton", KNOB_FORM_WORD, .words = SKELETONS},
    [KNOB_UNIT] = {"unit", KNOB_FORM_WORD, .words = UNITS},
    [KNOB_METHOD] = {"method", KNOB_FORM_WORD, .words = METHODS},
    [KNOB_BLOCK] = {"block", KNOB_FORM_PER_INDEX, 1, LARGEST_TILE},
    [KNOB_WARP] = {"warp", KNOB_FORM_PER_INDEX, 1, LARGEST_TILE},
    [KNOB_THREAD] = {"thread", KNOB_FORM_PER_INDEX, 1, LARGEST_TILE},
    [KNOB_ORDER] = {"order", KNOB_FORM_INDEX_LIST},
    [KNOB_SPLIT] = {"split", KNOB_FORM_PER_INDEX, 1, 65535},
    [KNOB_CLUSTER] = {"cluster", KNOB_FORM_NUMBER, 1, 16},
    [KNOB_BALANCE] = {"balance", KNOB_FORM_NUMBER, 0, 1 << 30},
    [KNOB_SPREAD] = {"spread", KNOB_FORM_NUMBER, 1, 1024},
    [KNOB_BATCH] = {"batch", KNOB_FORM_NUMBER, 1, 1024},
    [KNOB_WARPS] = {"warps", KNOB_FORM_NUMBER, 1, 32},
    [KNOB_CARRY] = {"carry", KNOB_FORM_WORD, .words = CARRIES},
    [KNOB_SHARED] = {"shared", KNOB_FORM_ARRAY_LIST},
    [KNOB_PAD] = {"pad", KNOB_FORM_PER_ARRAY, 0, 1024},
    [KNOB_SWIZZLE] = {"swizzle", KNOB_FORM_ARRAY_LIST},
    [KNOB_CONSTANT] = {"constant", KNOB_FORM_ARRAY_LIST},
    [KNOB_PRIVATE] = {"private", KNOB_FORM_PER_ARRAY, 0, 32},
    [KNOB_STAGES] = {"stages", KNOB_FORM_NUMBER, 1, 64},
    [KNOB_STEPS] = {"steps", KNOB_FORM_NUMBER, 1, 64},
    [KNOB_PREFETCH] = {"prefetch", KNOB_FORM_NUMBER, 0, 1 << 16},
    [KNOB_VECTOR] = {"vector", KNOB_FORM_NUMBER, 1, 16},
    [KNOB_INLINE] = {"inline", KNOB_FORM_FLAG},
    [KNOB_MATERIALIZE] = {"materialize", KNOB_FORM_FLAG},
    [KNOB_STRIPS] = {"strips", KNOB_FORM_NUMBER, 2, 64},
};

const KnobInfo *knob_info(Knob knob) { return &KNOBS[knob]; }

Knob knob_named(const char *name) {
  int knob = 0;
  while (knob < KNOB_COUNT && !text_equal(KNOBS[knob].name, name)) knob++;
  return knob;
}

bool knobs_has(const Knobs *knobs, Knob knob) { return knobs->settings[knob].is_set; }

static KnobEntry *find(const KnobSetting *setting, const char *name) {
  for (int i = 0; i < setting->entries.count; i++) {
    KnobEntry *entry = &setting->entries.items[i];
    if (entry->name == name || (entry->name && name && text_equal(entry->name, name))) return entry;
  }
  return NULL;
}

int knobs_get(const Knobs *knobs, Knob knob, const char *name, int otherwise) {
  const KnobEntry *entry = find(&knobs->settings[knob], name);
  return entry ? entry->value : otherwise;
}

bool knob_takes_indices(Knob knob) {
  return knob_info(knob)->form == KNOB_FORM_PER_INDEX ||
         knob_info(knob)->form == KNOB_FORM_INDEX_LIST;
}

bool knob_takes_arrays(Knob knob) {
  return knob_info(knob)->form == KNOB_FORM_PER_ARRAY ||
         knob_info(knob)->form == KNOB_FORM_ARRAY_LIST;
}

bool knobs_name_index(const Knobs *knobs, const char *name) {
  for (int knob = 0; knob < KNOB_COUNT; knob++)
    if (knob_takes_indices(knob) && knobs_get(knobs, knob, name, 0)) return true;
  return false;
}

bool knobs_name_merged(Arena *arena, const Knobs *knobs, const char *outer, const char *inner) {
  const char *pair = text_format(arena, "_%s_%s_", outer, inner);
  for (int knob = 0; knob < KNOB_COUNT; knob++) {
    const KnobSetting *setting = &knobs->settings[knob];
    for (int i = 0; knob_takes_indices(knob) && i < setting->entries.count; i++)
      if (strstr(text_format(arena, "_%s_", setting->entries.items[i].name), pair)) return true;
  }
  return false;
}

void knobs_set(Arena *arena, Knobs *knobs, Knob knob, const char *name, int value) {
  KnobSetting *setting = &knobs->settings[knob];
  KnobEntry *entry = find(setting, name);
  setting->is_set = true;
  if (entry)
    entry->value = value;
  else
    LIST_PUSH(arena, &setting->entries, (KnobEntry){name, value});
}

void knobs_set_empty(Knobs *knobs, Knob knob) {
  knobs->settings[knob] = (KnobSetting){.is_set = true};
}

Knobs knobs_copy(Arena *arena, const Knobs *knobs) {
  Knobs copy = *knobs;
  for (int i = 0; i < KNOB_COUNT; i++) {
    KnobSetting *setting = &copy.settings[i];
    setting->entries.items = arena_copy(arena, setting->entries.items,
                                        (size_t)setting->entries.count, sizeof(KnobEntry));
    setting->entries.capacity = setting->entries.count;
  }
  return copy;
}
