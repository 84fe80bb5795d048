# The emulated device; see tests/emulator/README.md. One build serves every VARIANT.

EMULATOR := build/emulator
EMULATOR_SOURCES := $(wildcard tests/emulator/src/*.cpp)
EMULATOR_OBJECTS := $(EMULATOR_SOURCES:tests/emulator/src/%.cpp=$(EMULATOR)/%.o)
EMULATOR_HEADERS := $(patsubst tests/emulator/%,$(EMULATOR)/%,$(wildcard tests/emulator/include/*))
# What rewrites a kernel's text.
EMULATOR_TRANSLATOR := tokens expressions fusing translate
# The compiler of kernels, whose sanitizer must be the one that is preloaded.
KERNEL_CXX ?= g++
# The tests link thousands of small programs, which gold does in half the time.
KERNEL_LINKER ?= $(if $(shell command -v ld.gold),gold,bfd)
EMULATOR_FLAGS := -std=c++17 -O2 -g1 -fPIC -fno-exceptions -fvisibility=hidden \
  -fno-semantic-interposition -Wall -Wextra $(if $(WERROR),-Werror) -Itests/emulator/include \
  $(CUDA_FLAGS) -DEMULATOR_CXX='"$(KERNEL_CXX)"' -DEMULATOR_LINKER='"$(KERNEL_LINKER)"' \
  -DEMULATOR_CUDA_INCLUDE='"$(CUDA_INCLUDE)"'

# Why the emulated device cannot be built here, if it cannot.
NO_EMULATOR := $(strip $(if $(CUDA_INCLUDE),\
  $(if $(filter x86_64,$(shell uname -m)),,the emulated device needs an x86-64 host),\
  the emulated device needs the headers of the CUDA Toolkit))

.PHONY: emulator
emulator: $(if $(NO_EMULATOR),,$(EMULATOR)/environment) ## Build the emulated device

$(EMULATOR)/environment: $(EMULATOR)/libemulator.so $(EMULATOR)/nvcc $(EMULATOR)/version
	echo "library='$(abspath $<)'" > $@
	echo "address_sanitizer='$$($(KERNEL_CXX) -print-file-name=libasan.so)'" >> $@

# Cached kernels are keyed on this, so they outlive changes to the rest of the emulator.
$(EMULATOR)/version: $(EMULATOR_HEADERS) $(wildcard $(EMULATOR_TRANSLATOR:%=tests/emulator/src/%.?pp))
	{ $(KERNEL_CXX) --version; cat $^; } | cksum > $@

$(EMULATOR)/libemulator.so: $(filter-out %/nvcc.o,$(EMULATOR_OBJECTS))
	$(CXX) -shared -pthread -Wl,-soname,$(@F),-z,nodelete,-z,defs,-Bsymbolic-functions $^ -ldl -o $@

$(EMULATOR)/nvcc: $(EMULATOR)/nvcc.o $(EMULATOR)/compile.o $(EMULATOR_TRANSLATOR:%=$(EMULATOR)/%.o)
	$(CXX) $^ -ldl -o $@

$(EMULATOR_OBJECTS): $(EMULATOR)/%.o: tests/emulator/src/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(EMULATOR_FLAGS) -MMD -MP -c $< -o $@

$(EMULATOR_HEADERS): $(EMULATOR)/%: tests/emulator/%
	@mkdir -p $(@D)
	cp $< $@

-include $(EMULATOR_OBJECTS:.o=.d)
