# Suricata itself, and the capture plugin.

SCAP_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/streamcap

# The features and the hardening of Debian's build, which has DPDK on these architectures only.
SURICATA_OPTIONS := --enable-nfqueue --enable-nflog --enable-geoip --enable-hiredis --enable-hwloc \
	--enable-ebpf --enable-ebpf-build --enable-gccprotect \
	$(if $(filter x86_64 aarch64 ppc64le riscv64,$(shell uname -m)),--enable-dpdk) \
	--disable-shared --disable-gccmarch-native --disable-suricata-update \
	CFLAGS="-O2 -fstack-protector-strong" CPPFLAGS="$${CPPFLAGS--D_FORTIFY_SOURCE=2}" \
	LDFLAGS="$${LDFLAGS--Wl,-z,relro,-z,now}"

# Each set of options has a directory of its own, so checkouts of different ages can share the cache.
SURICATA_CACHE := $(SCAP_CACHE)/suricata/$(shell \
	echo '$(SURICATA_OPTIONS) $(abspath $(SURICATA_SRC))' | cksum | cut -d ' ' -f 1)
SURICATA_PATCH := suricata-capture-scap/add-scap-option.patch
PLUGIN_SOURCES := $(wildcard suricata-capture-scap/*.c)
PLUGIN := $(STAGE)/lib/suricata/scap.so
SYSTEM_SURICATA := $(BUILD)/system-suricata
export SURICATA_SRC

.PHONY: suricata
ifdef SURICATA_INCLUDE
# An engine from an earlier build does not go with this plugin, and must not be installed.
suricata: $(PLUGIN)
	rm -rf $(SYSTEM_SURICATA)
else
SURICATA_INCLUDE := $(SURICATA_CACHE)/install/include/suricata
SURICATA_HEADERS_READY := $(STAGE)/bin/suricata
suricata: $(PLUGIN) $(STAGE)/bin/suricata $(STAGE)/etc/suricata/suricata.yaml \
	$(SYSTEM_SURICATA)/suricata.yaml
endif

# The headers of a Suricata with DPDK include DPDK's.
DPDK_FLAGS = $(patsubst -I%,-isystem %,$(shell \
	grep -qs 'define HAVE_DPDK ' '$(SURICATA_INCLUDE)/autoconf.h' && pkg-config --cflags libdpdk))

# Suricata's log lines begin with __SCFILENAME__.
PLUGIN_FLAGS = -DHAVE_CONFIG_H -D__SCFILENAME__='"capture"' -isystem $(SURICATA_INCLUDE) \
	$(DPDK_FLAGS) -fvisibility=hidden

# Changes when another Suricata is chosen, and whenever its build is missing.
$(BUILD)/suricata-choice: FORCE
	mkdir -p $(@D)
	[ -d '$(SURICATA_INCLUDE)' ] && grep -qsxF '$(SURICATA_INCLUDE)' $@ || echo '$(SURICATA_INCLUDE)' >$@

# Suricata's own make must not inherit this one's flags and variables.
$(STAGE)/bin/suricata: $(SURICATA_PATCH) scripts/build-suricata.sh $(BUILD)/suricata-choice
	env -u MAKEFLAGS -u MFLAGS -u MAKELEVEL scripts/build-suricata.sh '$(SURICATA_CACHE)' $< \
		$(SURICATA_OPTIONS)
	install -D -t $(@D) $(addprefix '$(SURICATA_CACHE)'/install/bin/,suricatasc suricatactl)
	install -D '$(SURICATA_CACHE)/install/bin/suricata' $(STAGE)/libexec/suricata-unpatched
	install -D '$(SURICATA_CACHE)/suricata-patched' $@

$(STAGE)/etc/suricata/suricata.yaml: $(STAGE)/bin/suricata mk/suricata.mk
	mkdir -p $(@D) $(addprefix $(STAGE)/var/,log/suricata run lib/suricata/rules lib/suricata/cache/sgh)
	install -m 644 '$(SURICATA_CACHE)'/install/etc/suricata/*.config $(@D)
	install -m 644 -D -t $(STAGE)/share/suricata/rules '$(SURICATA_CACHE)'/install/share/suricata/rules/*.rules
	cp rules/suricata.rules $(STAGE)/var/lib/suricata/rules/
	sed -e 's|$(SURICATA_CACHE)/install|$(abspath $(STAGE))|g' \
		-e 's|^# threshold-file|threshold-file|' \
		'$(SURICATA_CACHE)/install/etc/suricata/suricata.yaml' >$@

# What make install calls suricata-scap.
$(SYSTEM_SURICATA)/suricata.yaml: $(STAGE)/bin/suricata scripts/relink-suricata.sh
	$(call say,LD)
	env -u MAKEFLAGS -u MFLAGS -u MAKELEVEL scripts/relink-suricata.sh '$(SURICATA_CACHE)' $(@D)

$(call objects,$(PLUGIN_SOURCES)): EXTRA_CFLAGS = $(PLUGIN_FLAGS)
$(call objects,$(PLUGIN_SOURCES)): $(SURICATA_HEADERS_READY) $(BUILD)/suricata-choice

$(PLUGIN): $(call objects,$(PLUGIN_SOURCES)) $(LIBRARY)
	$(call say,LD)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared $(filter %.o,$^) $(call link_library,..) -o $@
