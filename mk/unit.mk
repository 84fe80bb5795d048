# Unit tests. Each tests/unit/NAME_test.c is a cmocka program, linked against every object but
# hierc's main(), and against the other C files of its folder. `make unit-NAME` runs one.
# A test that needs flags of its own sets them for its program: `$(BUILD)/tests/unit/NAME_test:
# LDLIBS += ...`.

UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_PROGRAMS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out %_test.c,$(wildcard tests/unit/*.c)))

# An archive, so that each test links only what it uses.
$(BUILD)/tests/unit/internals.a: $(OBJECTS) $(filter-out %/main.o,$(CLI_OBJECTS)) $(UNIT_SUPPORT) \
    $(BUILD)/sources.stamp
	@mkdir -p $(@D)
	$(RM) $@
	$(AR) qcsT $@ $(filter %.o,$^)

$(UNIT_PROGRAMS): %: %.o $(BUILD)/tests/unit/internals.a
	$(CC) $(ALL_LDFLAGS) $(filter %.o %.a,$^) -lcmocka $(LIBRARIES) -o $@

unit-%: $(BUILD)/tests/unit/%_test emulator
	$(if $(NO_EMULATOR),,tests/emulator/run $(if $(filter tsan,$(VARIANT)),--plain)) $<

-include $(UNIT_PROGRAMS:=.d) $(UNIT_SUPPORT:.o=.d)
