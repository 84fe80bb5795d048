#include "weights.h"

#include "../buffers.h"

// Each letter of `shape` is a size of the kernels. A checkpoint has a tensor for each layer N, with
// a matrix's rows and columns as the space parts them.
static const struct {
  const char *name, *stored, *shape;
} KINDS[WEIGHT_COUNT] = {
    {"Words", "wte.weight", "V E"},         [PLACES] = {"Places", "wpe.weight", "L E"},
    {"Gain1", "ln_1.weight", "NE"},         {"Bias1", "ln_1.bias", "NE"},
    {"In", "attn.c_attn.weight", "NE 3HD"}, {"InBias", "attn.c_attn.bias", "N3HD"},
    {"Out", "attn.c_proj.weight", "NHD E"}, {"OutBias", "attn.c_proj.bias", "NE"},
    {"Gain2", "ln_2.weight", "NE"},         {"Bias2", "ln_2.bias", "NE"},
    {"Up", "mlp.c_fc.weight", "NE F"},      {"UpBias", "mlp.c_fc.bias", "NF"},
    {"Down", "mlp.c_proj.weight", "NF E"},  {"DownBias", "mlp.c_proj.bias", "NE"},
    {"Gain", "ln_f.weight", "E"},           {"Bias", "ln_f.bias", "E"},
};

static int64_t size_of(const Model *m, char letter) {
  static const char LETTERS[] = "VLNEHDF3";
  int64_t sizes[] = {m->vocabulary, m->positions,        m->layers,    m->width,
                     m->heads,      m->width / m->heads, 4 * m->width, 3};
  return sizes[strchr(LETTERS, letter) - LETTERS];
}

static int64_t tensor_count(const Model *m, int kind) {
  return KINDS[kind].shape[0] == 'N' ? m->layers : 1;
}

static Tensor describe_tensor(const Model *m, int kind, int64_t layer) {
  Tensor tensor = {.columns = 1};
  const char *letter = KINDS[kind].shape;
  if (*letter == 'N')
    (void)snprintf(tensor.name, sizeof tensor.name, "h.%d.%s", (int)layer, KINDS[kind].stored);
  else
    (void)snprintf(tensor.name, sizeof tensor.name, "%s", KINDS[kind].stored);
  for (letter += *letter == 'N'; *letter; letter++) {
    if (*letter == ' ') tensor.rows = tensor.columns;
    tensor.columns = *letter == ' ' ? 1 : tensor.columns * size_of(m, *letter);
  }
  return tensor;
}

// ---- Loading and running ----

static void read_config(Model *m, const Checkpoint *checkpoint) {
  m->config = cJSON_Duplicate(checkpoint->config, 1);
  m->vocabulary = checkpoint_size(checkpoint, "vocab_size");
  m->positions = checkpoint_size(checkpoint, "n_positions");
  m->width = checkpoint_size(checkpoint, "n_embd");
  m->heads = checkpoint_size(checkpoint, "n_head");
  m->layers = checkpoint_size(checkpoint, "n_layer");
  m->eps = checkpoint_number(checkpoint, "layer_norm_epsilon");
  if (m->width % m->heads) FAIL("n_head in config.json does not divide n_embd");
}

static Weight load_weight(const Model *m, const Checkpoint *checkpoint, int kind) {
  Weight weight = {.name = KINDS[kind].name};
  for (const char *letter = KINDS[kind].shape; *letter; letter++)
    if (*letter != ' ') weight.shape[weight.rank++] = size_of(m, *letter);
  for (int64_t layer = 0; layer < tensor_count(m, kind); layer++) {
    Tensor tensor = describe_tensor(m, kind, layer);
    int64_t count = tensor_elements(&tensor);
    float *host = checkpoint_read(checkpoint, tensor.name, count);
    weight.count = tensor_count(m, kind) * count;
    if (!layer) weight.data = buffer_new(m->device, (size_t)weight.count * sizeof(float));
    buffer_write(m->device, weight.data + layer * count, host, (size_t)count * sizeof(float));
    free(host);
  }
  return weight;
}

Model model_load(const char *folder) {
  Model model = {0};
  Checkpoint checkpoint = checkpoint_open(folder);
  read_config(&model, &checkpoint);
  model.device = choose_device();
  for (int kind = 0; kind < WEIGHT_COUNT; kind++)
    model.weights[kind] = load_weight(&model, &checkpoint, kind);
  checkpoint_close(&checkpoint);
  return model;
}

void model_args(const Model *model, hier_arg *args) {
  for (int kind = 0; kind < WEIGHT_COUNT; kind++) {
    const Weight *w = &model->weights[kind];
    args[kind] = buffer_arg(model->device, w->name, w->data, HIER_F32, w->rank, w->shape);
  }
}

hier_kernel *model_compile(const Model *model, const char *source, const char *name,
                           const Size *more) {
  static const char WIDTHS[] = "EHDFV";
  enum { MOST_SIZES = sizeof WIDTHS - 1 + 4 };
  char texts[MOST_SIZES][32];
  const char *definitions[MOST_SIZES + 1] = {0};
  for (size_t i = 0; i < MOST_SIZES; i++) {
    Size size = i < strlen(WIDTHS) ? (Size){WIDTHS[i], size_of(model, WIDTHS[i])} : *more++;
    if (!size.letter) break;
    (void)snprintf(texts[i], sizeof texts[i], "%c=%lld", size.letter, (long long)size.value);
    definitions[i] = texts[i];
  }
  hier_options options = hier_default_options();
  options.source_name = name;
  options.device = model->device;
  options.definitions = definitions;
  hier_kernel *kernel = NULL;
  check(hier_compile(source, &options, &kernel));
  return kernel;
}

// ---- Saving ----

void model_save(const Model *model, const char *folder) {
  Tensor *tensors =
      buffer_new(HIER_DEVICE_CPU, (size_t)model->layers * WEIGHT_COUNT * sizeof(Tensor));
  float *copies[WEIGHT_COUNT];
  int64_t count = 0;
  for (int kind = 0; kind < WEIGHT_COUNT; kind++) {
    size_t bytes = (size_t)model->weights[kind].count * sizeof(float);
    copies[kind] = buffer_new(HIER_DEVICE_CPU, bytes);
    buffer_read(model->device, copies[kind], model->weights[kind].data, bytes);
    for (int64_t layer = 0; layer < tensor_count(model, kind); layer++, count++) {
      tensors[count] = describe_tensor(model, kind, layer);
      tensors[count].data = copies[kind] + layer * tensor_elements(&tensors[count]);
    }
  }
  checkpoint_save(folder, model->config, tensors, count);
  for (int kind = 0; kind < WEIGHT_COUNT; kind++) free(copies[kind]);
  free(tensors);
}
