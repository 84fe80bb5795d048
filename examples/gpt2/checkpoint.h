// Reads and writes a model's folder as Hugging Face publishes it: config.json and
// model.safetensors.
#ifndef GPT2_CHECKPOINT_H
#define GPT2_CHECKPOINT_H

#include <cjson/cJSON.h>
#include <stdint.h>
#include <stdio.h>

typedef struct Checkpoint {
  cJSON *config, *tensors;
  FILE *file;
  int64_t data_start, data_bytes;
} Checkpoint;

Checkpoint checkpoint_open(const char *folder);
void checkpoint_close(Checkpoint *checkpoint);

double checkpoint_number(const Checkpoint *checkpoint, const char *name);

// A setting that must be a whole number, from 1 to about a million.
int64_t checkpoint_size(const Checkpoint *checkpoint, const char *name);

// Returns the `count` floats of a tensor, which the caller frees.
float *checkpoint_read(const Checkpoint *checkpoint, const char *name, int64_t count);

typedef struct Tensor {
  char name[64];
  int64_t rows, columns; // a vector has no rows
  const float *data;
} Tensor;

static inline int64_t tensor_elements(const Tensor *tensor) {
  return (tensor->rows ? tensor->rows : 1) * tensor->columns;
}

// Makes the folder if it is missing, and fails if files cannot be written to it.
void checkpoint_prepare_folder(const char *folder);
// The folder's files are replaced only once both of the new ones are whole.
void checkpoint_save(const char *folder, const cJSON *config, const Tensor *tensors, int64_t count);

#endif
