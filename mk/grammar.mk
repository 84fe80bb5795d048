# The lexer and the parser. A release ships what these rules make, so it needs neither tool.

GENERATED_SOURCES += $(BUILD)/generated/lexer.c $(BUILD)/generated/parser.c
GENERATED_HEADERS += $(BUILD)/generated/parser.h

GRAMMAR_OUTPUTS := $(addprefix $(BUILD)/generated/,lexer.c parser.c parser.h)
GRAMMAR_CHECKSUM := $(shell cat grammar/lexer.re grammar/parser.y | cksum)

# The shipped files serve until the grammar is edited.
ifeq ($(GRAMMAR_CHECKSUM),$(shell cat generated/checksum 2> /dev/null))
$(GRAMMAR_OUTPUTS): $(BUILD)/%: %
	@mkdir -p $(@D)
	cp $< $@
else
BISON ?= bison
RE2C ?= re2c

$(BUILD)/generated/lexer.c: grammar/lexer.re
	@mkdir -p $(@D)
	$(RE2C) -W -Werror --no-generation-date --no-version $< -o $@

# A pattern rule with two targets makes both in one run.
$(BUILD)/generated/%.c $(BUILD)/generated/%.h: grammar/%.y
	@mkdir -p $(@D)
	$(BISON) -Wall -Werror --defines=$(@D)/$*.h $< -o $(@D)/$*.c
endif
