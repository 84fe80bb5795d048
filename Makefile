# Builds hierc and libhierrt. `make help` lists the targets; the rest of them are in mk/.
#
#   CFLAGS, LDFLAGS   the usual, added to what the project needs
#   CUDA_HOME         the CUDA Toolkit, if nvcc is not on the PATH and it is not in /usr/local/cuda
#   VARIANT           asan, tsan or coverage: an instrumented build in build/VARIANT
#   WERROR=1          makes warnings errors, as CI does

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
MAKEFLAGS += --no-builtin-rules --no-print-directory

BUILD ?= build$(if $(VARIANT),/$(VARIANT))
LEVEL = -O2
OPTIMISE = $(LEVEL) $(UNWINDING)
# A sanitizer's reports need only the tables of lines, which are quicker to make.
CFLAGS ?= $(if $(VARIANT),-O1 -g1,$(OPTIMISE) -g)
OBJCOPY ?= objcopy
SONAME := libhierrt.so.0

FLAGS_asan := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FLAGS_tsan := -fsanitize=thread -O0
FLAGS_coverage := --coverage -O0
ifneq ($(VARIANT),)
  ifndef FLAGS_$(VARIANT)
    $(error VARIANT must be asan, tsan or coverage)
  endif
endif

# Only the toolkit's headers are needed: the driver and NVRTC are loaded on first use. Those from
# before CUDA 12, which some distributions still package, are passed over.
CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc)))
CUDA_ROOTS := $(CUDA_HOME) /usr/local/cuda /usr
usable_headers = $(shell [ -f $(1)/nvrtc.h ] && \
  awk '$$2 == "CUDA_VERSION" && $$3 >= 12000 {print "$(1)"; exit}' $(1)/cuda.h)
ifeq ($(origin CUDA_INCLUDE),undefined)
  CUDA_INCLUDE := $(firstword $(foreach root,$(CUDA_ROOTS),$(call usable_headers,$(root)/include)))
endif
# The chosen headers must come before any in the system's folders, whose own order must stay.
CUDA_FLAGS := $(if $(CUDA_INCLUDE),-DHIER_HAVE_CUDA \
  $(addprefix -isystem ,$(filter-out /usr/include,$(CUDA_INCLUDE))))

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
  $(if $(WERROR),-Werror)
ALL_CPPFLAGS = -D_POSIX_C_SOURCE=200809L -Iinclude -Isrc -I$(BUILD)/generated $(CUDA_FLAGS) \
  $(CPPFLAGS)
# Without contraction, the interpreter gives the same bits whichever compiler built it.
ALL_CFLAGS = -std=c11 -fPIC -fno-semantic-interposition -ffp-contract=off -pthread \
  $(ALL_CPPFLAGS) $(WARNINGS) $(CFLAGS) $(FLAGS_$(VARIANT))
ALL_LDFLAGS = -pthread $(CFLAGS) $(FLAGS_$(VARIANT)) $(LDFLAGS)
LIBRARIES = -lm -ldl $(LDLIBS)

SOURCES := $(filter-out src/cli/%,$(sort $(shell find src -name '*.c')))
CLI_SOURCES := $(wildcard src/cli/*.c)
DEVICE_HELPERS := $(sort $(wildcard src/codegen/device/*.cuh))
GENERATED_SOURCES := $(BUILD)/generated/embedded.c
GENERATED_HEADERS :=

# The grammar's rules add to the generated files, so they come before the lists of objects.
include mk/grammar.mk

OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED_SOURCES:.c=.o)
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)

.PHONY: all clean help FORCE
all: $(BUILD)/hierc $(BUILD)/libhierrt.so $(BUILD)/libhierrt.a ## Build hierc and libhierrt
ifeq ($(CUDA_INCLUDE),)
	@echo "GPU support was left out: to run on a GPU, install CUDA Toolkit 12 or 13, or set CUDA_HOME."
endif

$(BUILD)/hierc: $(CLI_OBJECTS) $(OBJECTS) $(BUILD)/sources.stamp
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(LIBRARIES) -o $@

# Both libraries are made from one object in which only the hier_ names are global, so that no
# internal name can collide with one of the user's.
$(BUILD)/hierrt.o: $(OBJECTS) $(BUILD)/sources.stamp
	$(LD) -r $(OBJECTS) -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='hier_*' $@

$(BUILD)/libhierrt.a: $(BUILD)/hierrt.o
	$(RM) $@
	$(AR) rcs $@ $<

# A CUDA graph calls back into the library when it is destroyed, so dlclose() must leave it mapped.
$(BUILD)/$(SONAME): $(BUILD)/hierrt.o
	$(CC) -shared -Wl,-soname,$(SONAME),--build-id,-z,nodelete $(ALL_LDFLAGS) $< $(LIBRARIES) -o $@

$(BUILD)/libhierrt.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

# These take little of a compilation's time, and much of the library's size.
$(BUILD)/src/frontend/%.o $(BUILD)/src/codegen/%.o $(BUILD)/src/report/%.o: LEVEL = -Os
# These only compute, so nothing unwinds through them. Debuggers get their tables from -g.
$(BUILD)/src/plan/%.o $(BUILD)/src/codegen/%.o $(BUILD)/src/report/%.o: \
  UNWINDING = -fno-asynchronous-unwind-tables -fno-unwind-tables

$(BUILD)/%.o: %.c $(BUILD)/cuda.stamp | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(GENERATED_SOURCES:.c=.o): %.o: %.c | $(GENERATED_HEADERS)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/generated/embedded.c: mk/embed.sh $(DEVICE_HELPERS) $(BUILD)/sources.stamp
	@mkdir -p $(@D)
	sh mk/embed.sh $(DEVICE_HELPERS) > $@

# A stamp is rewritten only when its text changes. So deleting a source relinks, and installing
# the toolkit recompiles.
$(BUILD)/sources.stamp: STAMP = $(SOURCES) $(CLI_SOURCES) $(DEVICE_HELPERS)
$(BUILD)/cuda.stamp: STAMP = $(CUDA_FLAGS)
$(BUILD)/sources.stamp $(BUILD)/cuda.stamp: FORCE
	@mkdir -p $(@D)
	@echo '$(STAMP)' | cmp -s - $@ || echo '$(STAMP)' > $@

clean: ## Remove everything that was built
	$(RM) -r $(BUILD)

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1|/p' Makefile mk/*.mk | \
	  awk -F'|' '{printf "make %-11s %s\n", $$1, $$2}'

# The tests' targets gather programs from the other files, so they come last.
include $(filter-out mk/grammar.mk mk/test.mk,$(sort $(wildcard mk/*.mk))) mk/test.mk
-include $(OBJECTS:.o=.d) $(CLI_OBJECTS:.o=.d)
