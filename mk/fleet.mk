# The agent, and the program behind scapctl fleet. Without libnats both are left out.

HAS_NATS := $(shell pkg-config --exists libnats libcrypto 2>/dev/null && echo yes)
FLEET_NAMES := scap-agent scapctl-fleet
FLEET_LIBS := -lnats -lcrypto $(SCAPCTL_LIBS)
fleet_folders = $(wildcard $(patsubst %,tools/%/*.c,$(1)))
FLEET_COMMON := $(call fleet_folders,archive broker ctl ledger records status) lib/base/json.c

scap-agent_SOURCES := tools/scap-agent.c $(call fleet_folders,agent) $(FLEET_COMMON)
scapctl-fleet_SOURCES := tools/scapctl-fleet.c $(call fleet_folders,authority fleet) $(FLEET_COMMON)

.PHONY: fleet
fleet: $(if $(HAS_NATS),$(addprefix $(STAGE)/bin/,$(FLEET_NAMES)))
	$(if $(HAS_NATS),,echo 'scap-agent and scapctl fleet are left out: they need libnats and OpenSSL')

define fleet_rules
$(STAGE)/bin/$(1): $(call objects,$($(1)_SOURCES)) $(LIBRARY)
$(TESTS)/sanitized/$(1): $(call sanitized,$($(1)_SOURCES) $(LIB_SOURCES))
endef
$(foreach name,$(FLEET_NAMES),$(eval $(call fleet_rules,$(name))))

$(addprefix $(STAGE)/bin/,$(FLEET_NAMES)):
	$(call link_test,-Wl$(comma)--as-needed $(call link_library,../lib) $(FLEET_LIBS))

$(addprefix $(TESTS)/sanitized/,$(FLEET_NAMES)):
	$(call link_test,$(SANITIZE) $(LIB_LIBS) $(FLEET_LIBS))

# Installing the package would start a broker that takes anyone.
$(SCAP_CACHE)/nats-server/nats-server:
	scripts/fetch-program.sh $(@D) nats-server usr/sbin/nats-server

$(TESTS)/nats-server: $(SCAP_CACHE)/nats-server/nats-server
	mkdir -p $(@D)
	ln -sfn $(abspath $<) $@

NATS_SERVER = $(if $(CAN_FETCH_PROGRAMS),$(TESTS)/nats-server)
test-programs: $(NATS_SERVER) $(if $(HAS_NATS),$(addprefix $(TESTS)/sanitized/,$(FLEET_NAMES)))

.PHONY: demo-fleet bench-fleet
demo-fleet:
	scripts/install-packages.sh build replay
	+$(SUBMAKE) stage $(NATS_SERVER) $(VENV)/installed
	$(SCAP_EVAL) demo-fleet $(addprefix --nats-server ,$(NATS_SERVER)) --rules rules/suricata.rules

bench-fleet:
	scripts/install-packages.sh build replay
	+$(SUBMAKE) stage $(NATS_SERVER) $(TRACE)/trace.pcap
	$(AS_ROOT) $(VENV)/bin/python -m bench fleet --trace $(TRACE)/trace.pcap
