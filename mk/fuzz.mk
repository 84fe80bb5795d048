# Fuzzing. Each tests/fuzz/NAME_fuzz.c is a libFuzzer target, built by Clang with AddressSanitizer
# and UBSan. Its corpus grows in build/fuzz/NAME-corpus, and an input that fails is left beside it.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 300
FUZZ_FLAGS := -O1 -g $(FLAGS_asan)
FUZZ_NAMES := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_BUILD := build/fuzz

FUZZ_SOURCES := $(wildcard src/base/*.c src/ir/*.c src/ir/*/*.c src/frontend/*.c \
  src/frontend/*/*.c) src/cli/npy.c src/cli/array.c tests/unit/program_rules.c
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/generated/lexer.o \
  $(BUILD)/generated/parser.o

FUZZ_OPTIONS_source := -dict=tests/fuzz/source.dict -max_len=2048 tests/language examples
FUZZ_OPTIONS_npy := -dict=tests/fuzz/npy.dict -max_len=512

.PHONY: fuzz
fuzz: $(FUZZ_NAMES:%=fuzz-%) ## Fuzz the frontend and the .npy reader, each for FUZZ_SECONDS

fuzz-%:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=$(FUZZ_CC) CFLAGS='$(FUZZ_FLAGS) -fsanitize=fuzzer-no-link' \
	  $(FUZZ_BUILD)/$*_fuzz
	@mkdir -p $(FUZZ_BUILD)/$*-corpus
	$(FUZZ_BUILD)/$*_fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 -print_funcs=0 \
	  -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/$*- $(FUZZ_BUILD)/$*-corpus \
	  $(FUZZ_OPTIONS_$*)

$(FUZZ_NAMES:%=$(BUILD)/%_fuzz): $(BUILD)/%: $(BUILD)/tests/fuzz/%.o $(FUZZ_OBJECTS)
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

-include $(FUZZ_NAMES:%=$(BUILD)/tests/fuzz/%_fuzz.d)
