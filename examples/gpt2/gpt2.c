// GPT-2 inference on libhierrt: token ids in, token ids out, by greedy decoding. The mathematics is
// in gpt2.hd. This file loads the weights and calls the kernels. Each step leaves its token on the
// GPU for the next, so the host waits only after the first and the last.

#include "../buffers.h"
#include "checkpoint.h"

#include <errno.h>
#include <time.h>

// The kernels' text is built into the program.
__asm__(".pushsection .rodata\ngpt2_source: .incbin \"gpt2.hd\"\n.byte 0\n.popsection");
extern const char gpt2_source[];

typedef enum Kernel { EMBED, LAYER, PREDICT, KERNEL_COUNT } Kernel;
static const char *const kernel_names[] = {"embed", "layer", "predict"};

typedef struct Affine {
  float *weight, *bias;
} Affine;

typedef struct Layer {
  Affine attention_norm, attention_in, attention_out, forward_norm, forward_in, forward_out;
  float *cache;
} Layer;

typedef struct Model {
  hier_device device;
  hier_kernel *kernels[KERNEL_COUNT];
  int64_t vocabulary, positions, width, heads, layer_count;
  double eps;
  float *words, *places;
  Layer *layers;
  Affine final_norm;
  // The running state: the tokens, the residual stream, and the latest logits.
  int32_t *tokens;
  float *x, *logits;
} Model;

// ---- Loading ----

static float *new_floats(const Model *m, int64_t count) {
  return buffer_new(m->device, (size_t)count * sizeof(float));
}

static float *load(const Model *m, const Checkpoint *checkpoint, const char *name, int64_t count) {
  float *host = checkpoint_read(checkpoint, name, count), *buffer = new_floats(m, count);
  buffer_write(m->device, buffer, host, (size_t)count * sizeof(float));
  free(host);
  return buffer;
}

static Affine load_affine(const Model *m, const Checkpoint *checkpoint, int layer, const char *part,
                          int64_t rows, int64_t columns) {
  char weight[64], bias[64];
  (void)snprintf(weight, sizeof weight, "h.%d.%s.weight", layer, part);
  (void)snprintf(bias, sizeof bias, "h.%d.%s.bias", layer, part);
  return (Affine){load(m, checkpoint, weight, rows * columns), load(m, checkpoint, bias, columns)};
}

static Layer load_layer(const Model *m, const Checkpoint *checkpoint, int layer) {
  int64_t e = m->width;
  return (Layer){.attention_norm = load_affine(m, checkpoint, layer, "ln_1", 1, e),
                 .attention_in = load_affine(m, checkpoint, layer, "attn.c_attn", e, 3 * e),
                 .attention_out = load_affine(m, checkpoint, layer, "attn.c_proj", e, e),
                 .forward_norm = load_affine(m, checkpoint, layer, "ln_2", 1, e),
                 .forward_in = load_affine(m, checkpoint, layer, "mlp.c_fc", e, 4 * e),
                 .forward_out = load_affine(m, checkpoint, layer, "mlp.c_proj", 4 * e, e),
                 .cache = new_floats(m, m->positions * 3 * e)};
}

static void read_config(Model *m, const Checkpoint *checkpoint) {
  m->vocabulary = checkpoint_size(checkpoint, "vocab_size");
  m->positions = checkpoint_size(checkpoint, "n_positions");
  m->width = checkpoint_size(checkpoint, "n_embd");
  m->heads = checkpoint_size(checkpoint, "n_head");
  m->layer_count = checkpoint_size(checkpoint, "n_layer");
  m->eps = checkpoint_number(checkpoint, "layer_norm_epsilon");
  if (m->width % m->heads) FAIL("n_head in config.json does not divide n_embd");
}

static void load_model(Model *m, const Checkpoint *checkpoint) {
  m->words = load(m, checkpoint, "wte.weight", m->vocabulary * m->width);
  m->places = load(m, checkpoint, "wpe.weight", m->positions * m->width);
  m->final_norm = (Affine){load(m, checkpoint, "ln_f.weight", m->width),
                           load(m, checkpoint, "ln_f.bias", m->width)};
  m->layers = buffer_new(HIER_DEVICE_CPU, (size_t)m->layer_count * sizeof(Layer));
  for (int i = 0; i < m->layer_count; i++) m->layers[i] = load_layer(m, checkpoint, i);
  m->tokens = buffer_new(m->device, (size_t)m->positions * sizeof(int32_t));
  m->x = new_floats(m, m->positions * m->width);
  m->logits = new_floats(m, m->vocabulary);

  hier_options options = hier_default_options();
  options.source_name = "gpt2.hd";
  options.device = m->device;
  for (int i = 0; i < KERNEL_COUNT; i++) {
    options.kernel = kernel_names[i];
    check(hier_compile(gpt2_source, &options, &m->kernels[i]));
  }
}

// ---- One step ----

#define F32(name, buffer, ...) buffer_arg(m->device, name, buffer, SHAPE(HIER_F32, __VA_ARGS__))
#define I32(name, buffer, ...) buffer_arg(m->device, name, buffer, SHAPE(HIER_I32, __VA_ARGS__))

static void run_layer(const Model *m, const Layer *layer, int64_t t, int64_t length) {
  int64_t e = m->width, h = m->heads, d = e / h, f = 4 * e;
  hier_arg args[] = {F32("X", m->x, t, e),
                     F32("Cache", layer->cache, length, 3, h, d),
                     hier_float("eps", m->eps),
                     F32("Gain1", layer->attention_norm.weight, e),
                     F32("Bias1", layer->attention_norm.bias, e),
                     F32("In", layer->attention_in.weight, e, 3, h, d),
                     F32("InBias", layer->attention_in.bias, 3, h, d),
                     F32("Out", layer->attention_out.weight, h, d, e),
                     F32("OutBias", layer->attention_out.bias, e),
                     F32("Gain2", layer->forward_norm.weight, e),
                     F32("Bias2", layer->forward_norm.bias, e),
                     F32("Up", layer->forward_in.weight, e, f),
                     F32("UpBias", layer->forward_in.bias, f),
                     F32("Down", layer->forward_out.weight, f, e),
                     F32("DownBias", layer->forward_out.bias, e)};
  check(hier_run(m->kernels[LAYER], args, COUNT(args), NULL));
}

// Takes in the tokens from `start` up to `length`, and writes the next at `length`.
static void step(const Model *m, int64_t start, int64_t length) {
  int64_t t = length - start, e = m->width, v = m->vocabulary;
  hier_arg embed[] = {I32("Token", m->tokens + start, t), F32("Words", m->words, v, e),
                      F32("Places", m->places + start * e, t, e), F32("X", m->x, t, e)};
  check(hier_run(m->kernels[EMBED], embed, COUNT(embed), NULL));
  for (int i = 0; i < m->layer_count; i++) run_layer(m, &m->layers[i], t, length);
  hier_arg predict[] = {F32("X", m->x + (t - 1) * e, e),    F32("Gain", m->final_norm.weight, e),
                        F32("Bias", m->final_norm.bias, e), hier_float("eps", m->eps),
                        F32("Words", m->words, v, e),       F32("Logit", m->logits, v),
                        I32("Next", m->tokens + length, 1)};
  check(hier_run(m->kernels[PREDICT], predict, COUNT(predict), NULL));
}

// ---- The command ----

static double seconds_after_waiting(const Model *m) {
  for (int i = 0; i < KERNEL_COUNT; i++) check(hier_wait(m->kernels[i], NULL));
  struct timespec now;
  (void)clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void generate(const Model *m, int32_t *tokens, int64_t prompt, int64_t total) {
  buffer_write(m->device, m->tokens, tokens, (size_t)prompt * sizeof *tokens);
  step(m, 0, prompt);
  double start = seconds_after_waiting(m);
  for (int64_t length = prompt + 1; length < total; length++) step(m, length - 1, length);
  double rate = (double)(total - prompt - 1) / (seconds_after_waiting(m) - start);
  if (rate > 0) (void)fprintf(stderr, "%.1f tokens a second after the first\n", rate);
  buffer_read(m->device, tokens, m->tokens, (size_t)total * sizeof *tokens);
}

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
  load_model(&model, &checkpoint);
  checkpoint_close(&checkpoint);

  generate(&model, tokens, prompt, total);
  if (logits_path) save_logits(&model, logits_path);
  for (int64_t i = prompt; i < total; i++) printf("%d%c", tokens[i], i + 1 < total ? ' ' : '\n');
  free(tokens);
  return 0;
}
