# The Python package's extension, if Python's headers are installed. It is built to the stable ABI,
# so any Python from 3.9 on can load it, whichever one's headers these are.

ifeq ($(origin PYTHON_INCLUDE),undefined)
  PYTHON_INCLUDE := $(patsubst -I%,%,$(firstword $(shell python3-config --includes 2> /dev/null)))
endif
PYTHON_FLAGS := $(addprefix -isystem ,$(PYTHON_INCLUDE))
EXTENSION := $(BUILD)/_native.abi3.so
EXTENSION_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard python/native/*.c))

all: $(if $(PYTHON_INCLUDE),$(EXTENSION))

$(EXTENSION): $(EXTENSION_OBJECTS)
	$(CC) -shared $(ALL_LDFLAGS) $^ -ldl -o $@

$(BUILD)/python/%.o tidy/python/%: ALL_CPPFLAGS += $(PYTHON_FLAGS) -fvisibility=hidden

-include $(EXTENSION_OBJECTS:.o=.d)
