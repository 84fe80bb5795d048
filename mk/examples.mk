# The examples that are whole applications. Each is built if the library that it needs is installed.

CJSON_LIBS := $(shell pkg-config --libs libcjson 2> /dev/null)
MPI_LIBS := $(shell pkg-config --libs mpi-c 2> /dev/null)
MPI_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags mpi-c 2> /dev/null))
APPLICATIONS := $(if $(CJSON_LIBS),$(BUILD)/examples/gpt2) $(if $(MPI_LIBS),$(BUILD)/examples/heat)

.PHONY: examples
examples: $(APPLICATIONS) ## Build the GPT-2 example (needs cJSON) and the MPI one

$(BUILD)/examples/gpt2: $(wildcard examples/gpt2/*.[ch]) examples/gpt2/gpt2.hd
$(BUILD)/examples/gpt2: private APPLICATION_FLAGS = -Wa,-Iexamples/gpt2 $(CJSON_LIBS)
$(BUILD)/examples/heat: examples/mpi/heat.c
$(BUILD)/examples/heat: private APPLICATION_FLAGS = $(MPI_CFLAGS) $(MPI_LIBS)
tidy/examples/mpi/heat.c: CPPFLAGS += $(MPI_CFLAGS)

$(BUILD)/examples/gpt2 $(BUILD)/examples/heat: examples/buffers.h $(BUILD)/libhierrt.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $(filter %.c,$^) $(BUILD)/libhierrt.a $(APPLICATION_FLAGS) \
	  $(LIBRARIES) -o $@
