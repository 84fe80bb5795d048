// GPT-2 inference on libhierrt: token ids in, token ids out, by greedy decoding. The mathematics is
// in gpt2.hd. This file loads the weights and runs its kernel. Each step leaves its token on the
// GPU for the next, so the host waits only after the first and the last.

#include "../buffers.h"
#include "checkpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

// The kernel's text is built into the program.
__asm__(".pushsection .rodata\ngpt2_source: .incbin \"gpt2.hd\"\n.byte 0\n.popsection");
extern const char gpt2_source[];

enum { MOST_ARGUMENTS = 24, MOST_DIMENSIONS = 5 };

typedef struct Model {
  hier_device device;
  int64_t vocabulary, positions, width, heads, layers;
  double eps;
  // The arguments of a step. Token is the first, and the shapes are those of the arrays.
  hier_arg args[MOST_ARGUMENTS];
  int64_t shapes[MOST_ARGUMENTS][MOST_DIMENSIONS];
  size_t count;
  int32_t *made;
  float *logits;
} Model;

// ---- Loading ----

static void read_config(Model *m, const Checkpoint *checkpoint) {
  m->vocabulary = checkpoint_size(checkpoint, "vocab_size");
  m->positions = checkpoint_size(checkpoint, "n_positions");
  m->width = checkpoint_size(checkpoint, "n_embd");
  m->heads = checkpoint_size(checkpoint, "n_head");
  m->layers = checkpoint_size(checkpoint, "n_layer");
  m->eps = checkpoint_number(checkpoint, "layer_norm_epsilon");
  if (m->width % m->heads) FAIL("n_head in config.json does not divide n_embd");
}

static size_t count_bytes(const hier_arg *array) {
  size_t bytes = hier_type_bytes(array->type);
  for (int axis = 0; axis < array->rank; axis++)
    if (__builtin_mul_overflow(bytes, (size_t)array->shape[axis], &bytes))
      FAIL("the model is too large");
  return bytes;
}

static hier_arg *add_array(Model *m, const char *name, hier_type type, int rank,
                           const int64_t *shape) {
  for (int axis = 0; axis < rank; axis++) m->shapes[m->count][axis] = shape[axis];
  hier_arg *array = &m->args[m->count];
  *array = buffer_arg(m->device, name, NULL, type, rank, m->shapes[m->count++]);
  array->data = buffer_new(m->device, count_bytes(array));
  return array;
}

static void clear(const Model *m, const hier_arg *array) {
  void *zeros = calloc(count_bytes(array), 1);
  if (!zeros) FAIL("out of memory");
  buffer_write(m->device, array->data, zeros, count_bytes(array));
  free(zeros);
}

static void load(const Model *m, const Checkpoint *checkpoint, const char *tensor, void *buffer,
                 size_t bytes) {
  float *host = checkpoint_read(checkpoint, tensor, (int64_t)(bytes / sizeof(float)));
  buffer_write(m->device, buffer, host, bytes);
  free(host);
}

static void load_whole(const Model *m, const Checkpoint *checkpoint, const char *tensor,
                       const hier_arg *array) {
  load(m, checkpoint, tensor, array->data, count_bytes(array));
}

// The layers' tensors lie one after another in the array.
static void load_layers(const Model *m, const Checkpoint *checkpoint, const char *part,
                        const hier_arg *array) {
  size_t bytes = count_bytes(array) / (size_t)m->layers;
  for (int layer = 0; layer < m->layers; layer++) {
    char tensor[64];
    (void)snprintf(tensor, sizeof tensor, "h.%d.%s", layer, part);
    load(m, checkpoint, tensor, (char *)array->data + (size_t)layer * bytes, bytes);
  }
}

#define F32(name, ...) add_array(m, name, SHAPE(HIER_F32, __VA_ARGS__))

static void load_weights(Model *m, const Checkpoint *from, int64_t room) {
  int64_t n = m->layers, e = m->width, h = m->heads, d = e / h, f = 4 * e;
  load_whole(m, from, "wte.weight", F32("Words", m->vocabulary, e));
  load_whole(m, from, "wpe.weight", F32("Places", m->positions, e));
  m->shapes[m->count - 1][0] = room;
  load_layers(m, from, "ln_1.weight", F32("Gain1", n, e));
  load_layers(m, from, "ln_1.bias", F32("Bias1", n, e));
  load_layers(m, from, "attn.c_attn.weight", F32("In", n, e, 3, h, d));
  load_layers(m, from, "attn.c_attn.bias", F32("InBias", n, 3, h, d));
  load_layers(m, from, "attn.c_proj.weight", F32("Out", n, h, d, e));
  load_layers(m, from, "attn.c_proj.bias", F32("OutBias", n, e));
  load_layers(m, from, "ln_2.weight", F32("Gain2", n, e));
  load_layers(m, from, "ln_2.bias", F32("Bias2", n, e));
  load_layers(m, from, "mlp.c_fc.weight", F32("Up", n, e, f));
  load_layers(m, from, "mlp.c_fc.bias", F32("UpBias", n, f));
  load_layers(m, from, "mlp.c_proj.weight", F32("Down", n, f, e));
  load_layers(m, from, "mlp.c_proj.bias", F32("DownBias", n, e));
  load_whole(m, from, "ln_f.weight", F32("Gain", e));
  load_whole(m, from, "ln_f.bias", F32("Bias", e));
}

// `room` counts the tokens that will be taken in.
static void load_model(Model *m, const Checkpoint *checkpoint, const int32_t *tokens,
                       int64_t prompt, int64_t room) {
  const hier_arg *token = add_array(m, "Token", SHAPE(HIER_I32, prompt));
  buffer_write(m->device, token->data, tokens, count_bytes(token));
  m->made = add_array(m, "Made", SHAPE(HIER_I32, room))->data;
  m->logits = F32("Logit", m->vocabulary)->data;
  clear(m, add_array(m, "seen", HIER_I64, 0, NULL));
  clear(m, F32("Cache", m->layers, 3, m->heads, room, m->width / m->heads));
  load_weights(m, checkpoint, room);
  m->args[m->count++] = hier_float("eps", m->eps);
}

// ---- Generating ----

// The sizes that do not vary are fixed, which makes faster code.
static hier_kernel *compile(const Model *m, const char *more) {
  const int64_t sizes[] = {m->width, m->heads, m->width / m->heads, 4 * m->width, m->vocabulary};
  char texts[COUNT(sizes)][32];
  const char *definitions[COUNT(sizes) + 2] = {[COUNT(sizes)] = more};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    (void)snprintf(texts[i], sizeof texts[i], "%c=%" PRId64, "EHDFV"[i], sizes[i]);
    definitions[i] = texts[i];
  }
  hier_options options = hier_default_options();
  options.source_name = "gpt2.hd";
  options.device = m->device;
  options.definitions = definitions;
  hier_kernel *kernel = NULL;
  check(hier_compile(gpt2_source, &options, &kernel));
  return kernel;
}

static double seconds_now(void) {
  struct timespec now;
  (void)clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void read_prompt(const Model *m) {
  hier_kernel *kernel = compile(m, NULL);
  check(hier_run(kernel, m->args, m->count, NULL));
  check(hier_wait(kernel, NULL));
  hier_free(kernel);
}

// Every step is the same call, since its token and its position are on the GPU.
static void decode(Model *m, int64_t steps) {
  hier_arg *token = &m->args[0];
  token->data = (int32_t *)token->data + token->shape[0] - 1;
  m->shapes[0][0] = 1;
  hier_kernel *kernel = compile(m, "T=1");
  hier_call *call = NULL;
  check(hier_prepare(kernel, m->args, m->count, &call));
  double start = seconds_now();
  for (int64_t i = 0; i < steps; i++) check(hier_call_run(call, NULL));
  check(hier_call_wait(call, NULL));
  (void)fprintf(stderr, "%.1f tokens a second after the first\n",
                (double)steps / (seconds_now() - start));
  hier_call_free(call);
  hier_free(kernel);
}

// ---- The command ----

static void save_logits(const Model *m, const char *path) {
  size_t bytes = (size_t)m->vocabulary * sizeof(float);
  float *logits = buffer_new(HIER_DEVICE_CPU, bytes);
  buffer_read(m->device, logits, m->logits, bytes);
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(logits, bytes, 1, file) != 1 || fclose(file))
    FAIL("%s: %s", path, strerror(errno));
  free(logits);
}

int main(int argc, char **argv) {
  const char *logits_path = argc > 2 && strcmp(argv[1], "--logits") == 0 ? argv[2] : NULL;
  char **words = argv + (logits_path ? 3 : 1);
  int64_t prompt = argv + argc - words - 2;
  if (prompt < 1)
    FAIL("usage: gpt2 [--logits FILE] FOLDER COUNT TOKEN...\n"
         "Prints COUNT more tokens. FILE gets the logits of the last, as raw floats.");

  // The model lasts as long as the process, so it is never freed.
  static Model model;
  Checkpoint checkpoint = checkpoint_open(words[0]);
  read_config(&model, &checkpoint);
  if (prompt >= model.positions) FAIL("the prompt leaves no room in the model's context");
  int64_t total = prompt + parse_count("COUNT", words[1], 1, model.positions - prompt);
  int32_t *tokens = buffer_new(HIER_DEVICE_CPU, (size_t)total * sizeof *tokens);
  for (int64_t i = 0; i < prompt; i++)
    tokens[i] = (int32_t)parse_count("a token", words[2 + i], 0, model.vocabulary - 1);
  model.device = choose_device();
  load_model(&model, &checkpoint, tokens, prompt, total - 1);
  checkpoint_close(&checkpoint);

  read_prompt(&model);
  if (total > prompt + 1) decode(&model, total - prompt - 1);
  buffer_read(model.device, tokens + prompt, model.made + prompt - 1,
              (size_t)(total - prompt) * sizeof *tokens);
  if (logits_path) save_logits(&model, logits_path);
  for (int64_t i = prompt; i < total; i++) printf("%d%c", tokens[i], i + 1 < total ? ' ' : '\n');
  free(tokens);
  return 0;
}
