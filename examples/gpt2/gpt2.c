// GPT-2 inference on libhierrt: token ids in, token ids out, by greedy decoding. The mathematics is
// in gpt2.hd. This file runs its kernel. Each step leaves its token on the
// GPU for the next, so the host waits only after the first and the last.

#include "../buffers.h"
#include "weights.h"

#include <errno.h>
#include <stdbool.h>

// The kernel's text is built into the program.
__asm__(".pushsection .rodata\ngpt2_source: .incbin \"gpt2.hd\"\n.byte 0\n.popsection");
extern const char gpt2_source[];

typedef struct Decoder {
  Model model;
  int64_t room; // for the tokens that will be taken in
  int32_t *tokens, *made;
  int64_t *seen;
  float *cache, *logits;
} Decoder;

// ---- Generating ----

static void begin(Decoder *d, const int32_t *tokens, int64_t prompt) {
  Model *m = &d->model;
  m->weights[PLACES].shape[0] = d->room;
  d->tokens = buffer_new(m->device, (size_t)prompt * sizeof *tokens);
  buffer_write(m->device, d->tokens, tokens, (size_t)prompt * sizeof *tokens);
  d->made = buffer_new(m->device, (size_t)d->room * sizeof *d->made);
  d->seen = buffer_of_zeros(m->device, sizeof *d->seen);
  d->cache =
      buffer_of_zeros(m->device, (size_t)(m->layers * m->width * d->room) * 3 * sizeof(float));
  d->logits = buffer_new(m->device, (size_t)m->vocabulary * sizeof(float));
}

// Takes steps of `count` tokens, and returns their time. All are the same call, since the tokens
// and their position are on the GPU.
static double take_steps(const Decoder *d, int32_t *tokens, int64_t count, int64_t steps,
                         const Size *fixed) {
  const Model *m = &d->model;
  hier_arg args[] = {
      [WEIGHT_COUNT] = buffer_arg(m->device, "Token", tokens, SHAPE(HIER_I32, count)),
      buffer_arg(m->device, "Made", d->made, SHAPE(HIER_I32, d->room)),
      buffer_arg(m->device, "seen", d->seen, HIER_I64, 0, NULL),
      buffer_arg(m->device, "Cache", d->cache,
                 SHAPE(HIER_F32, m->layers, 3, m->heads, d->room, m->width / m->heads)),
      buffer_arg(m->device, "Logit", d->logits, SHAPE(HIER_F32, m->vocabulary)),
      hier_float("eps", m->eps)};
  model_args(m, args);
  hier_kernel *kernel = model_compile(m, gpt2_source, "gpt2.hd", fixed);
  hier_call *call = NULL;
  check(hier_prepare(kernel, args, COUNT(args), &call));
  double start = seconds_now();
  for (int64_t i = 0; i < steps; i++) check(hier_call_run(call, NULL));
  check(hier_call_wait(call, NULL));
  double seconds = seconds_now() - start;
  hier_call_free(call);
  hier_free(kernel);
  return seconds;
}

// Appends to the prompt's tokens until there are `total`.
static void generate(Decoder *d, int32_t *tokens, int64_t prompt, int64_t total) {
  d->room = total - 1;
  begin(d, tokens, prompt);
  take_steps(d, d->tokens, prompt, 1, &(Size){0, 0});
  int64_t steps = total - prompt - 1;
  if (steps > 0) {
    double seconds = take_steps(d, d->tokens + prompt - 1, 1, steps, (Size[]){{'T', 1}, {0, 0}});
    (void)fprintf(stderr, "%.1f tokens a second after the first\n", (double)steps / seconds);
  }
  buffer_read(d->model.device, tokens + prompt, d->made + prompt - 1,
              (size_t)(total - prompt) * sizeof *tokens);
}

// ---- The command ----

static void save_logits(const Decoder *d, const char *path) {
  const Model *m = &d->model;
  size_t bytes = (size_t)m->vocabulary * sizeof(float);
  float *logits = buffer_new(HIER_DEVICE_CPU, bytes);
  buffer_read(m->device, logits, d->logits, bytes);
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(logits, bytes, 1, file) != 1 || fclose(file))
    FAIL("%s: %s", path, strerror(errno));
  free(logits);
}

int main(int argc, char **argv) {
  bool saves_logits = argc > 2 && strcmp(argv[1], "--logits") == 0;
  char **words = argv + (saves_logits ? 3 : 1);
  int64_t prompt = argv + argc - words - 2;
  if (prompt < 1)
    FAIL("usage: gpt2 [--logits FILE] FOLDER COUNT TOKEN...\n"
         "Prints COUNT more tokens. FILE gets the logits of the last, as raw floats.");

  // The model lasts as long as the process, so it is never freed.
  static Decoder decoder;
  decoder.model = model_load(words[0]);
  const Model *model = &decoder.model;
  if (prompt >= model->positions) FAIL("the prompt leaves no room in the model's context");
  int64_t total = prompt + parse_count("COUNT", words[1], 1, model->positions - prompt);
  int32_t *tokens = buffer_new(HIER_DEVICE_CPU, (size_t)total * sizeof *tokens);
  for (int64_t i = 0; i < prompt; i++)
    tokens[i] = (int32_t)parse_count("a token", words[2 + i], 0, model->vocabulary - 1);

  generate(&decoder, tokens, prompt, total);
  if (saves_logits) save_logits(&decoder, argv[2]);
  for (int64_t i = prompt; i < total; i++) printf("%d%c", tokens[i], i + 1 < total ? ' ' : '\n');
  free(tokens);
  return 0;
}
