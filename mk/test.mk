# The demo and the tests; docs/testing.md describes them. These targets install what they need, so
# each builds in a second run of make, which sees what was installed.

JOBS ?= $(shell nproc)
BUILD_IN_PARALLEL = $(MAKE) -s $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))
# A release has no use for the grammar's tools.
REQUIRE = sh mk/require.sh build $(if $(wildcard generated/checksum),,grammar)
PYTHON := PATH="$(CURDIR)/build/venv/bin:$$PATH" python3
EMULATED = $(if $(NO_EMULATOR),--device none --why-no-device '$(NO_EMULATOR)')
THREAD_PROGRAMS := $(foreach program,$(UNIT_PROGRAMS) $(RUNTIME_PROGRAMS),\
  $(if $(findstring thread,$(notdir $(program))),$(program)))

.PHONY: demo test test-gpu language coverage test-programs thread-programs
demo: ## Compile a matrix product, show its CUDA and run it
	@$(REQUIRE)
	@echo "Building hierc..."
	@$(BUILD_IN_PARALLEL) all
	@sh mk/demo.sh $(BUILD)

test-programs: $(BUILD)/hierc $(UNIT_PROGRAMS) $(RUNTIME_PROGRAMS)
thread-programs: $(THREAD_PROGRAMS)

test: ## Run every test that needs no GPU; ONLY=text picks some
	@$(REQUIRE) test
	@echo "Building hierc, the emulated device and the tests..."
	@$(BUILD_IN_PARALLEL) all examples emulator $(RUNTIME_PROGRAMS)
	@$(BUILD_IN_PARALLEL) VARIANT=asan BUILD=$(BUILD)/asan test-programs
	@$(BUILD_IN_PARALLEL) VARIANT=tsan BUILD=$(BUILD)/tsan thread-programs
	@$(PYTHON) tests/run.py --build $(BUILD) --checked-build $(BUILD)/asan \
	  --thread-build $(BUILD)/tsan $(EMULATED) $(ONLY)

test-gpu: ## Run the tests on a real GPU, and a sample under compute-sanitizer
	@$(REQUIRE) test
	@$(BUILD_IN_PARALLEL) all examples test-programs
	@$(BUILD)/hierc --devices
	@$(PYTHON) tests/run.py --build $(BUILD) --device gpu \
	  --suites scripts,runtime,unit,emulator,language --ways jit,launcher $(ONLY)
	@$(PYTHON) tests/run.py --build $(BUILD) --device gpu \
	  --suites language --ways memcheck,racecheck --every 7 $(ONLY)
	@for tool in memcheck racecheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 99 \
	    $(PYTHON) tests/random/run.py --paths --count 1 || exit; \
	done

language: all emulator ## Run the language tests; ONLY=text picks some
	@$(PYTHON) tests/run.py --build $(BUILD) --suites language $(EMULATED) $(ONLY)

# The suites that are left out test NVRTC, the emulated device and the includes, not src/.
COVERED := $(BUILD)/coverage
coverage: ## Report the lines of src/ that the tests run, and fail below 90%
	@$(REQUIRE) test coverage
	@$(BUILD_IN_PARALLEL) all emulator
	@$(BUILD_IN_PARALLEL) VARIANT=coverage BUILD=$(COVERED) all examples test-programs
	@find $(COVERED) -name '*.gcda' -delete
	@$(PYTHON) tests/run.py --build $(COVERED) --suites scripts,runtime,unit,examples,language \
	  $(EMULATED) $(ONLY)
	@$(PYTHON) -m gcovr --filter src/ --txt --html-details $(COVERED)/index.html \
	  --fail-under-line 90 -j $(JOBS) $(COVERED)/src
