// A model's weights, as the kernels take them: each array holds one kind for all the layers.
#ifndef GPT2_WEIGHTS_H
#define GPT2_WEIGHTS_H

#include <hierrt.h>

#include "checkpoint.h"

enum { PLACES = 1, WEIGHT_COUNT = 16, WEIGHT_RANK = 5 };

typedef struct Weight {
  const char *name; // in the kernels
  int rank;
  int64_t shape[WEIGHT_RANK];
  int64_t count; // of its elements
  float *data;
} Weight;

typedef struct Model {
  hier_device device;
  cJSON *config;
  int64_t vocabulary, positions, width, heads, layers;
  double eps;
  Weight weights[WEIGHT_COUNT];
} Model;

// Loads a folder's model onto the GPU, or onto the host if there is none.
Model model_load(const char *folder);
void model_save(const Model *model, const char *folder);

// Fills in an argument for each weight.
void model_args(const Model *model, hier_arg *args);

typedef struct Size {
  char letter;
  int64_t value;
} Size;

// Fixing sizes makes faster code. This fixes the model's widths, and up to 4 `more`, which end
// with a letter of 0.
hier_kernel *model_compile(const Model *model, const char *source, const char *name,
                           const Size *more);

#endif
