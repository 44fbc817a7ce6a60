# Man pages, installing, and Debian packages.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
DEB_MAINTAINER ?= Scap suite <streamcap@example.org>

# Suricata's own "make install", into the cache, would obey it.
unexport DESTDIR

quoted = '$(subst ','\'',$(1))'
MAN_PAGES := $(foreach page,$(notdir $(wildcard man/*.[137])), \
	$(STAGE)/share/man/man$(subst .,,$(suffix $(page)))/$(page))

.PHONY: man install uninstall deb deb-plugin test-packages
man: $(MAN_PAGES)

$(BUILD)/man/options.inc: $(STAGE)/bin/scapctl
	mkdir -p $(@D)
	$< options --man >$@

# A line ".so NAME.inc" stands for that part, from man/ or generated.
$(foreach page,$(MAN_PAGES),$(eval $(page): man/$(notdir $(page))))
$(MAN_PAGES): $(wildcard man/*.inc) $(BUILD)/man/options.inc Makefile
	mkdir -p $(@D)
	sed -e 's/@VERSION@/$(VERSION)/' $(foreach part,$(filter %.inc,$^), \
		-e '/^\.so $(notdir $(part))$$/r $(part)') -e '/^\.so .*\.inc$$/d' man/$(@F) >$@

# It is installed a level below the library, where no linker takes it for one.
$(SHIM): private override LDFLAGS += -Wl,-rpath,'$$ORIGIN/..'

install: | $(filter all,$(MAKECMDGOALS))
install uninstall:
	scripts/install.sh $@ $(BUILD) $(call quoted,$(DESTDIR)) $(call quoted,$(PREFIX)) \
		$(call quoted,$(LIBDIR))

deb:
	scripts/install-packages.sh build deb
	+$(SUBMAKE) stage
	scripts/build-deb.sh $(BUILD) $(VERSION) $(call quoted,$(DEB_MAINTAINER))

# The plugin for Debian's own Suricata has a build of its own, since it fits no other engine.
# The source is fetched each time, because the package should fit what Debian has today.
PLUGIN_BUILD := $(BUILD)/plugin
deb-plugin: export SURICATA_INCLUDE := $(abspath $(PLUGIN_BUILD))/suricata-headers
deb-plugin:
	grep -qsx 'VERSION_CODENAME=$(firstword $(subst -, ,$(or $(SURICATA_SUITE),trixie)))' /etc/os-release || \
		{ echo 'make deb-plugin: run it on Debian 13, whose Suricata it is for; here, use make deb' >&2; exit 1; }
	scripts/install-packages.sh build deb
	scripts/fetch-suricata.sh $(PLUGIN_BUILD)/suricata-source --packed
	suricata-capture-scap/scap-plugin/configure-suricata.sh $(PLUGIN_BUILD)/suricata-source/*.dsc \
		"$$SURICATA_INCLUDE" --yes
	rm -f $(PLUGIN_BUILD)/suricata-choice
	+$(SUBMAKE) BUILD=$(PLUGIN_BUILD) stage
	scripts/build-deb.sh $(PLUGIN_BUILD) $(VERSION) $(call quoted,$(DEB_MAINTAINER)) --plugin

# Named one by one, since pytest does not collect these files by itself.
test-packages: deb
	scripts/install-packages.sh test test-packages
	+$(SUBMAKE) $(VENV)/dev-installed
	$(AS_ROOT) env SCAP_CACHE='$(SCAP_CACHE)' $(VENV)/bin/pytest tests/packages/slow_*.py $(PYTEST_ARGS)
