# The runtime's tests, which need a device. Each tests/runtime/NAME_test.c is a cmocka program.
# `make runtime-NAME` runs one on two emulated devices.

RUNTIME_NAMES := $(patsubst tests/runtime/%_test.c,%,$(wildcard tests/runtime/*_test.c))
RUNTIME_PROGRAMS := $(if $(CUDA_INCLUDE),$(RUNTIME_NAMES:%=$(BUILD)/tests/runtime/%_test))

# Allocations go through support.c, which counts them and makes them fail.
$(RUNTIME_PROGRAMS): %: %.o $(BUILD)/tests/runtime/support.o $(BUILD)/libhierrt.a
	$(CC) $(ALL_LDFLAGS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=strdup,--wrap=free \
	  $^ -lcmocka $(LIBRARIES) -o $@

$(BUILD)/tests/unit/cache_test: LDLIBS += -Wl,--wrap=write,--wrap=mkstemp

# Ten thousand kernels would take minutes without a disk cache.
RUNTIME_CACHE_leaks = HIER_CACHE_DIR=$(abspath $(BUILD))/tests/runtime/cache

# A sanitized variant brings its own sanitizer, and the others run at full speed.
runtime-%: $(BUILD)/tests/runtime/%_test emulator
	$(RUNTIME_CACHE_$*) tests/emulator/run --plain --devices 2 $<

-include $(RUNTIME_PROGRAMS:=.d) $(BUILD)/tests/runtime/support.d

# Programs that use the library as its users do.
LIBRARY_CLIENTS := $(addprefix $(BUILD)/,examples/jit bench/latency)
$(LIBRARY_CLIENTS): %: %.o $(BUILD)/libhierrt.a
	$(CC) $(ALL_LDFLAGS) $^ $(LIBRARIES) -o $@

.PHONY: bench-latency
bench-latency: all $(BUILD)/bench/latency ## Time each interface, and first results, on the GPU
	python3 bench/interfaces.py
	python3 bench/first_results.py layers field

-include $(LIBRARY_CLIENTS:=.d)
