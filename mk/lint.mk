# Formatters and linters. `make tidy/src/base/arena.c` runs clang-tidy on one file.

LINT_FOLDERS := $(wildcard include src tests examples bench python)
LINT_C := $(shell find $(LINT_FOLDERS) -name '*.c')
FORMATTED := $(shell find $(LINT_FOLDERS) -name '*.[ch]' -o -name '*.[ch]pp')

.PHONY: format
format: ## Reformat the C and Python sources
	clang-format -i $(FORMATTED)
	ruff format .

tidy/%: % | $(GENERATED_HEADERS)
	clang-tidy --quiet $< -- -std=c11 $(ALL_CPPFLAGS) -fno-caret-diagnostics
