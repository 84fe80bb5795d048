# The examples that are whole applications. Each is built if the library that it needs is installed.

CJSON_LIBS := $(shell pkg-config --libs libcjson 2> /dev/null)
MPI_LIBS := $(shell pkg-config --libs mpi-c 2> /dev/null)
MPI_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags mpi-c 2> /dev/null))
GPT2_PROGRAMS := $(BUILD)/examples/gpt2 $(BUILD)/examples/gpt2_train
APPLICATIONS := $(if $(CJSON_LIBS),$(GPT2_PROGRAMS)) $(if $(MPI_LIBS),$(BUILD)/examples/heat)

.PHONY: examples
examples: $(APPLICATIONS) ## Build the GPT-2 example (needs cJSON) and the MPI one

$(BUILD)/examples/gpt2: examples/gpt2/gpt2.c
$(BUILD)/examples/gpt2_train: examples/gpt2/train.c
$(GPT2_PROGRAMS): examples/gpt2/checkpoint.c examples/gpt2/weights.c
$(GPT2_PROGRAMS): $(wildcard examples/gpt2/*.h examples/gpt2/*.hd)
$(GPT2_PROGRAMS): private APPLICATION_FLAGS = -Wa,-Iexamples/gpt2 $(CJSON_LIBS)
$(BUILD)/examples/heat: examples/mpi/heat.c
$(BUILD)/examples/heat: private APPLICATION_FLAGS = $(MPI_CFLAGS) $(MPI_LIBS)
tidy/examples/mpi/heat.c: CPPFLAGS += $(MPI_CFLAGS)

$(GPT2_PROGRAMS) $(BUILD)/examples/heat: examples/buffers.h $(BUILD)/libhierrt.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $(filter %.c,$^) $(BUILD)/libhierrt.a $(APPLICATION_FLAGS) \
	  $(LIBRARIES) -o $@
