# Installing, and the release tarball. DESTDIR stages an installation under another root.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
# Where programs built through pkg-config look for the library when they run. Empty for nowhere.
RPATH ?= $(if $(filter /usr,$(PREFIX)),,$(LIBDIR))

VERSION := $(shell sed -n 's/.*define HIER_VERSION "\(.*\)"/\1/p' include/hierrt.h)
RELEASE := hierc-$(VERSION)

# The paths reach the script through its environment, so that no character in them needs quoting.
install uninstall: export DESTDIR := $(DESTDIR)
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export BINDIR := $(BINDIR)
install uninstall: export LIBDIR := $(LIBDIR)
install uninstall: export INCLUDEDIR := $(INCLUDEDIR)
install uninstall: export MANDIR := $(MANDIR)
install uninstall: export RPATH := $(RPATH)

.PHONY: install uninstall dist
install: $(BUILD)/hierc $(BUILD)/$(SONAME) $(BUILD)/libhierrt.a ## Install under PREFIX (/usr/local)
	sh mk/install.sh install $(BUILD) $(SONAME) $(VERSION)

uninstall: ## Remove what was installed, given the same PREFIX
	sh mk/install.sh uninstall $(BUILD) $(SONAME) $(VERSION)

dist: $(GRAMMAR_OUTPUTS) ## Make a release tarball, which builds without re2c and Bison
	$(RM) -r $(BUILD)/$(RELEASE)
	mkdir -p $(BUILD)/$(RELEASE)/generated
	git ls-files --error-unmatch -z . > $(BUILD)/release.list
	xargs -0 cp -p --parents -t $(BUILD)/$(RELEASE) < $(BUILD)/release.list
	cp $^ $(BUILD)/$(RELEASE)/generated
	echo '$(GRAMMAR_CHECKSUM)' > $(BUILD)/$(RELEASE)/generated/checksum
	tar -C $(BUILD) --sort=name --owner=0 --group=0 --numeric-owner \
	  --mtime=@$$(git log -1 --format=%ct) -czf $(BUILD)/$(RELEASE).tar.gz $(RELEASE)
	$(RM) -r $(BUILD)/$(RELEASE) $(BUILD)/release.list
	@echo $(BUILD)/$(RELEASE).tar.gz
