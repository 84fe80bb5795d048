// A safetensors file is a 64-bit length, that much JSON saying where each tensor lies, and then the
// tensors' bytes. All of it is little-endian, as every CUDA host is.

#include "checkpoint.h"

#include "../buffers.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

// Products of two sizes then fit 64 bits with room to spare.
enum { LARGEST_SIZE = 1 << 20 };

typedef struct Path {
  char text[4096];
} Path;

static Path path_in(const char *folder, const char *name) {
  Path path;
  if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
    FAIL("the folder's name is too long");
  return path;
}

// ---- Reading ----

static FILE *open_in(const char *folder, const char *name, int64_t *bytes) {
  Path path = path_in(folder, name);
  FILE *file = fopen(path.text, "rb");
  if (!file || fseeko(file, 0, SEEK_END)) FAIL("%s: %s", path.text, strerror(errno));
  *bytes = ftello(file);
  return file;
}

static void *read_at(FILE *file, int64_t offset, int64_t bytes, const char *what) {
  void *data = buffer_new(HIER_DEVICE_CPU, (size_t)bytes);
  if (fseeko(file, offset, SEEK_SET) || fread(data, 1, (size_t)bytes, file) != (size_t)bytes)
    FAIL("%s could not be read whole", what);
  return data;
}

static cJSON *read_json(FILE *file, int64_t offset, int64_t bytes, const char *what) {
  char *text = read_at(file, offset, bytes, what);
  cJSON *json = cJSON_ParseWithLength(text, (size_t)bytes);
  free(text);
  if (!cJSON_IsObject(json)) FAIL("%s is not a JSON object", what);
  return json;
}

Checkpoint checkpoint_open(const char *folder) {
  Checkpoint checkpoint = {0};
  int64_t bytes = 0, header_bytes = 0;
  FILE *config = open_in(folder, "config.json", &bytes);
  checkpoint.config = read_json(config, 0, bytes, "config.json");
  (void)fclose(config);

  checkpoint.file = open_in(folder, "model.safetensors", &bytes);
  rewind(checkpoint.file);
  if (fread(&header_bytes, 8, 1, checkpoint.file) != 1 || header_bytes < 0 ||
      header_bytes > bytes - 8)
    FAIL("model.safetensors is not a safetensors file; is it a Git LFS pointer?");
  checkpoint.tensors = read_json(checkpoint.file, 8, header_bytes, "model.safetensors' header");
  checkpoint.data_start = 8 + header_bytes;
  checkpoint.data_bytes = bytes - checkpoint.data_start;
  return checkpoint;
}

void checkpoint_close(Checkpoint *checkpoint) {
  cJSON_Delete(checkpoint->config);
  cJSON_Delete(checkpoint->tensors);
  (void)fclose(checkpoint->file);
}

double checkpoint_number(const Checkpoint *checkpoint, const char *name) {
  const cJSON *setting = cJSON_GetObjectItemCaseSensitive(checkpoint->config, name);
  if (!cJSON_IsNumber(setting)) FAIL("config.json has no number '%s'", name);
  return cJSON_GetNumberValue(setting);
}

int64_t checkpoint_size(const Checkpoint *checkpoint, const char *name) {
  double size = checkpoint_number(checkpoint, name);
  if (size < 1 || size > LARGEST_SIZE || size != (double)(int64_t)size)
    FAIL("'%s' in config.json must be a whole number from 1 to %d", name, LARGEST_SIZE);
  return (int64_t)size;
}

// Models that were saved again by the transformers library have a prefix on every name.
static const cJSON *find_tensor(const Checkpoint *checkpoint, const char *name) {
  char prefixed[128];
  (void)snprintf(prefixed, sizeof prefixed, "transformer.%s", name);
  const cJSON *tensor = cJSON_GetObjectItemCaseSensitive(checkpoint->tensors, name);
  if (!tensor) tensor = cJSON_GetObjectItemCaseSensitive(checkpoint->tensors, prefixed);
  if (!tensor) FAIL("model.safetensors has no tensor '%s'", name);
  return tensor;
}

float *checkpoint_read(const Checkpoint *checkpoint, const char *name, int64_t count) {
  const cJSON *tensor = find_tensor(checkpoint, name);
  const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(tensor, "dtype"));
  if (!type || strcmp(type, "F32") != 0) FAIL("the tensor '%s' is not F32", name);

  const cJSON *offsets = cJSON_GetObjectItemCaseSensitive(tensor, "data_offsets");
  double start = cJSON_GetNumberValue(cJSON_GetArrayItem(offsets, 0));
  double end = cJSON_GetNumberValue(cJSON_GetArrayItem(offsets, 1));
  int64_t bytes = count * (int64_t)sizeof(float);
  if (end - start != (double)bytes) FAIL("the tensor '%s' is not of config.json's size", name);
  if (start < 0 || end > (double)checkpoint->data_bytes)
    FAIL("model.safetensors is cut short: it lacks '%s'", name);
  return read_at(checkpoint->file, checkpoint->data_start + (int64_t)start, bytes, name);
}

// ---- Writing ----

void checkpoint_prepare_folder(const char *folder) {
  if ((mkdir(folder, 0777) && errno != EEXIST) || access(path_in(folder, ".").text, W_OK))
    FAIL("%s: %s", folder, strerror(errno));
}

static void write_header(FILE *file, const Tensor *tensors, int64_t count) {
  int64_t length = 0;
  (void)fwrite(&length, sizeof length, 1, file);
  length += fprintf(file, "{\"__metadata__\":{\"format\":\"pt\"}");
  for (long long i = 0, start = 0; i < count; i++) {
    long long end = start + tensor_elements(&tensors[i]) * (long long)sizeof(float);
    length += fprintf(file, ",\"%s\":{\"dtype\":\"F32\",\"shape\":[", tensors[i].name);
    if (tensors[i].rows) length += fprintf(file, "%lld,", (long long)tensors[i].rows);
    length += fprintf(file, "%lld],\"data_offsets\":[%lld,%lld]}", (long long)tensors[i].columns,
                      start, end);
    start = end;
  }
  // Spaces align the tensors.
  length += fprintf(file, "%-*s", (int)(8 - length % 8), "}");
  (void)fseeko(file, 0, SEEK_SET);
  (void)fwrite(&length, sizeof length, 1, file);
  (void)fseeko(file, 0, SEEK_END);
}

// Closes the file, and returns whether all of it has reached the disk.
static bool finish_file(FILE *file) {
  bool is_whole = !fflush(file) && !ferror(file) && !fsync(fileno(file));
  return !fclose(file) && is_whole;
}

static bool write_tensors(const char *path, const Tensor *tensors, int64_t count) {
  FILE *file = fopen(path, "wb");
  if (!file) return false;
  write_header(file, tensors, count);
  for (int64_t i = 0; i < count; i++)
    (void)fwrite(tensors[i].data, sizeof(float), (size_t)tensor_elements(&tensors[i]), file);
  return finish_file(file);
}

static bool write_json(const char *path, const cJSON *json) {
  char *text = cJSON_Print(json);
  FILE *file = text ? fopen(path, "w") : NULL;
  if (file) (void)fprintf(file, "%s\n", text);
  free(text);
  return file && finish_file(file);
}

static Path draft_in(const char *folder, const char *name) {
  char draft[64];
  (void)snprintf(draft, sizeof draft, ".%s.%ld", name, (long)getpid());
  return path_in(folder, draft);
}

void checkpoint_save(const char *folder, const cJSON *config, const Tensor *tensors,
                     int64_t count) {
  Path weights = draft_in(folder, "model"), settings = draft_in(folder, "config");
  if (write_tensors(weights.text, tensors, count) && write_json(settings.text, config) &&
      !rename(weights.text, path_in(folder, "model.safetensors").text) &&
      !rename(settings.text, path_in(folder, "config.json").text))
    return;
  const char *reason = strerror(errno);
  (void)remove(weights.text);
  (void)remove(settings.text);
  FAIL("the model could not be saved in %s: %s", folder, reason);
}
