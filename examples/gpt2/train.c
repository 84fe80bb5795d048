// Trains GPT-2 on libhierrt. A whole step is one kernel, in train.hd. This file feeds it batches of
// tokens from the standard input, and saves the weights when those run out.

#include "../buffers.h"
#include "weights.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>

// The kernel's text is built into the program.
__asm__(".pushsection .rodata\ntrain_source: .incbin \"train.hd\"\n.byte 0\n.popsection");
extern const char train_source[];

typedef struct Trainer {
  Model model;
  int64_t batch, length;
  int32_t *host_tokens, *tokens; // batch * length of them, and the one that follows
  float *loss;
  hier_call *call;
} Trainer;

static size_t token_bytes(const Trainer *t) {
  return (size_t)(t->batch * t->length + 1) * sizeof(int32_t);
}

// ---- Preparing ----

// AdamW's two running means for a weight, which start as zeros. `name` and `shape` get their own.
static hier_arg moments_arg(const Model *m, const Weight *weight, char name[32], int64_t *shape) {
  void *moments = buffer_of_zeros(m->device, 2 * (size_t)weight->count * sizeof(float));
  (void)snprintf(name, 32, "%sM", weight->name);
  shape[0] = 2;
  memcpy(shape + 1, weight->shape, sizeof weight->shape);
  return buffer_arg(m->device, name, moments, HIER_F32, weight->rank + 1, shape);
}

static void prepare(Trainer *t, double rate) {
  const Model *m = &t->model;
  t->host_tokens = buffer_new(HIER_DEVICE_CPU, token_bytes(t));
  t->tokens = buffer_new(m->device, token_bytes(t));
  t->loss = buffer_new(m->device, sizeof *t->loss);
  hier_arg args[] = {
      [2 * WEIGHT_COUNT] =
          buffer_arg(m->device, "Token", t->tokens, SHAPE(HIER_I32, t->batch, t->length)),
      buffer_arg(m->device, "Next", t->tokens + 1, SHAPE(HIER_I32, t->batch, t->length)),
      buffer_arg(m->device, "loss", t->loss, HIER_F32, 0, NULL),
      hier_float("rate", rate),
      hier_float("eps", m->eps),
      hier_int("step", 1)};
  char names[WEIGHT_COUNT][32];
  int64_t shapes[WEIGHT_COUNT][WEIGHT_RANK + 1];
  model_args(m, args);
  for (int i = 0; i < WEIGHT_COUNT; i++)
    args[WEIGHT_COUNT + i] = moments_arg(m, &m->weights[i], names[i], shapes[i]);

  // With the sizes built in, the compiler knows how much memory each of its choices takes.
  Size sizes[] = {{'B', t->batch}, {'T', t->length}, {'N', m->layers}, {'L', m->positions}, {0, 0}};
  hier_kernel *kernel = model_compile(m, train_source, "train.hd", sizes);
  check(hier_prepare(kernel, args, COUNT(args), &t->call));
}

// ---- Training ----

// A batch starts with the token that followed the last. Returns false if the input ends within it.
static bool read_batch(Trainer *t, bool is_first) {
  int64_t last = t->batch * t->length;
  if (!is_first) t->host_tokens[0] = t->host_tokens[last];
  for (int64_t i = !is_first; i <= last; i++) {
    int low = getchar_unlocked(), high = getchar_unlocked();
    if (high == EOF && ferror(stdin)) FAIL("the tokens could not be read: %s", strerror(errno));
    if (high == EOF) return false;
    t->host_tokens[i] = low | high << 8;
    if (t->host_tokens[i] >= t->model.vocabulary)
      FAIL("the model has no token %d, as it has only %lld", t->host_tokens[i],
           (long long)t->model.vocabulary);
  }
  return true;
}

static void start_step(Trainer *t, int step) {
  hier_arg number = hier_int("step", step);
  buffer_write(t->model.device, t->tokens, t->host_tokens, token_bytes(t));
  check(hier_call_update(t->call, &number, 1));
  check(hier_call_run(t->call, NULL));
}

static void finish_step(Trainer *t, int step) {
  float loss = 0;
  check(hier_call_wait(t->call, NULL));
  buffer_read(t->model.device, &loss, t->loss, sizeof loss);
  if (!isfinite(loss)) FAIL("the loss is %f at step %d, so nothing is saved", loss, step);
  printf("%d\t%.6f\n", step, loss);
  (void)fflush(stdout);
}

// Each batch is read while the GPU works on the one before.
static void train(Trainer *t) {
  printf("step\tloss\n");
  (void)fflush(stdout);
  if (!read_batch(t, true))
    FAIL("the input has under %lld tokens, which one step takes",
         (long long)(t->batch * t->length + 1));
  int step = 0;
  double start = 0;
  for (bool has_batch = true; has_batch;) {
    start_step(t, ++step);
    has_batch = read_batch(t, false);
    finish_step(t, step);
    if (step == 1) start = seconds_now();
  }
  double tokens = (double)(step - 1) * (double)(t->batch * t->length);
  if (step > 1)
    (void)fprintf(stderr, "%.1f tokens a second after the first step\n",
                  tokens / (seconds_now() - start));
}

static double parse_rate(const char *text) {
  char *end = NULL;
  double rate = strtod(text, &end);
  if (*end || !(rate > 0 && rate <= 1)) FAIL("RATE must be above 0 and at most 1, not '%s'", text);
  return rate;
}

int main(int argc, char **argv) {
  if (argc != 6)
    FAIL("usage: gpt2_train FOLDER NEW_FOLDER BATCH LENGTH RATE < TOKENS\n"
         "Takes a step for each BATCH * LENGTH tokens of 16 bits, and saves the model.");
  // The trainer lasts as long as the process, so it is never freed.
  static Trainer trainer;
  double rate = parse_rate(argv[5]);
  trainer.batch = parse_count("BATCH", argv[3], 1, 1 << 20);
  trainer.model = model_load(argv[1]);
  trainer.length = parse_count("LENGTH", argv[4], 1, trainer.model.positions);
  checkpoint_prepare_folder(argv[2]);
  prepare(&trainer, rate);
  train(&trainer);
  model_save(&trainer.model, argv[2]);
  return 0;
}
