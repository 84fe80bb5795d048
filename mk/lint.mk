# Formatters and linters. `make tidy/src/base/arena.c` runs clang-tidy on one file.

llvm_tool = $(if $(shell command -v $(1)-14),$(1)-14,$(1))
CLANG_FORMAT ?= $(call llvm_tool,clang-format)
CLANG_TIDY ?= $(call llvm_tool,clang-tidy)

LINT_FOLDERS := $(wildcard include src tests examples bench python)
FORMATTED = $(shell find $(LINT_FOLDERS) -name '*.[ch]' -o -name '*.[ch]pp')
# The launchers' test program includes the CUDA runtime's header.
TIDIED = $(filter-out $(if $(CUDA_INCLUDE),,%/launcher_main.c),$(filter %.c,$(FORMATTED)))

.PHONY: format lint lint-format lint-python lint-c
format: ## Reformat the C and Python sources
	$(CLANG_FORMAT) -i $(FORMATTED)
	$(PYTHON) -m ruff format .

lint: ## Run clang-format, clang-tidy, ruff and mypy
	@$(REQUIRE) lint
	@$(BUILD_IN_PARALLEL) -k lint-python lint-format lint-c
	@echo "The linters found nothing."

lint-format:
	$(CLANG_FORMAT) --dry-run --Werror $(FORMATTED)

lint-python:
	$(PYTHON) -m ruff check --quiet .
	$(PYTHON) -m ruff format --quiet --diff .
	$(PYTHON) -m mypy --no-error-summary python/hierrt $(wildcard bench/*.py setup.py)

lint-c:
	$(MAKE) $(addprefix tidy/,$(TIDIED))

tidy/%: % | $(GENERATED_HEADERS)
	$(CLANG_TIDY) --quiet $< -- -std=c11 $(ALL_CPPFLAGS) -fno-caret-diagnostics
