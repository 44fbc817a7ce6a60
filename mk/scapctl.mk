# The operator's tool.

SCAPCTL_SOURCES := tools/scapctl.c lib/base/json.c \
	$(wildcard $(patsubst %,tools/%/*.c,archive ctl doctor ledger records reinspect rules spool status))
SCAPCTL_LIBS := -ljansson -lsqlite3 -lxxhash -lz

.PHONY: tools
tools: $(STAGE)/bin/scapctl
test-programs: $(TESTS)/sanitized/scapctl

$(STAGE)/bin/scapctl: $(call objects,$(SCAPCTL_SOURCES)) $(LIBRARY)
	$(call say,LD)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(call link_library,../lib) $(SCAPCTL_LIBS) -o $@

$(TESTS)/sanitized/scapctl: $(call sanitized,$(SCAPCTL_SOURCES) $(LIB_SOURCES))
	$(call link_test,$(SANITIZE) $(LIB_LIBS) $(SCAPCTL_LIBS))

# Debian 12 has it in the server's package.
$(SCAP_CACHE)/promtool/promtool:
	scripts/fetch-program.sh $(@D) $(if $(filter bookworm,$(shell scripts/debian-release.sh)),prometheus,promtool) \
		usr/bin/promtool

# The dashboards' test runs these two servers, each of which has its package's name.
$(SCAP_CACHE)/prometheus/prometheus $(SCAP_CACHE)/prometheus-node-exporter/prometheus-node-exporter:
	scripts/fetch-program.sh $(@D) $(@F) usr/bin/$(@F)

PROMETHEUS_PROGRAMS := $(addprefix $(TESTS)/,promtool prometheus prometheus-node-exporter)
$(TESTS)/promtool: $(SCAP_CACHE)/promtool/promtool
$(TESTS)/prometheus: $(SCAP_CACHE)/prometheus/prometheus
$(TESTS)/prometheus-node-exporter: $(SCAP_CACHE)/prometheus-node-exporter/prometheus-node-exporter
$(PROMETHEUS_PROGRAMS):
	mkdir -p $(@D)
	ln -sfn $(abspath $<) $@

# Debian's packages, for x86-64. Elsewhere a test takes an installed program, or reports a skip.
CAN_FETCH_PROGRAMS = $(and $(filter x86_64,$(shell uname -m)),$(shell command -v apt-get))
test-programs: $(if $(CAN_FETCH_PROGRAMS),$(PROMETHEUS_PROGRAMS))
