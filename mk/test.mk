# Test programs. Each C test is built twice: as shipped, and under ASan and UBSan.

# The sanitizers do not see into libc's fortified functions.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer \
	-U_FORTIFY_SOURCE
# gcc 14's sanitizers look for libresolv's b64_ntop at the start, before a module has brought it.
INTERCEPTED := -Wl,--push-state,--no-as-needed -lresolv -Wl,--pop-state
UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNIT_NAMES := $(notdir $(UNIT_SOURCES:.c=))
TESTS := $(BUILD)/tests
sanitized = $(patsubst %.c,$(BUILD)/sanitized/%.o,$(1))

$(BUILD)/sanitized/%.o: %.c
	$(call say,CC)
	mkdir -p $(@D)
	$(COMPILE) -O1 -fPIC $(SANITIZE) -c $< -o $@

# $(1) is extra flags.
define link_test
$(call say,LD)
mkdir -p $(@D)
$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(1) -o $@
endef

$(TESTS)/plain/test_%: $(call objects,tests/unit/test_%.c $(UNIT_SUPPORT) $(LIB_SOURCES))
	$(call link_test,-lcmocka $(LIB_LIBS))

$(TESTS)/sanitized/test_%: $(call sanitized,tests/unit/test_%.c $(UNIT_SUPPORT) $(LIB_SOURCES))
	$(call link_test,$(SANITIZE) -lcmocka $(LIB_LIBS))

# The plugin as it is built for a Suricata without CAPTURE_OFFLOAD.
$(BUILD)/obj/local-bypass.o: suricata-capture-scap/bypass.c $(SURICATA_HEADERS_READY)
	mkdir -p $(@D)
	$(COMPILE) $(PLUGIN_FLAGS) -DSCAP_LOCAL_BYPASS -fPIC -c $< -o $@

$(TESTS)/local-bypass/scap.so: $(BUILD)/obj/local-bypass.o \
		$(call objects,$(filter-out %/bypass.c,$(PLUGIN_SOURCES)) $(LIB_SOURCES))
	$(call link_test,-shared $(LIB_LIBS))

TEST_PROGRAMS := $(foreach kind,plain sanitized,$(addprefix $(TESTS)/$(kind)/,$(UNIT_NAMES))) \
	$(TESTS)/local-bypass/scap.so

.PHONY: test test-all run-tests test-programs
test-programs: $(TEST_PROGRAMS) $(VENV)/dev-installed

# Most tests wait for two thirds of their time.
TEST_JOBS ?= $(shell echo $$((2 * $$(nproc) + 1)))

test:
	+$(MAKE) --no-print-directory run-tests KERNELS='$(firstword $(KERNELS))'

test-all:
	+$(MAKE) --no-print-directory run-tests PYTEST_TIER=--full

# The spool's tests need a disk, and Debian 13 keeps /tmp in memory.
TEST_TMP = $(if $(filter tmpfs,$(shell stat -f -c %T "$${TMPDIR:-/tmp}")),PYTEST_DEBUG_TEMPROOT=/var/tmp)

run-tests:
	scripts/install-packages.sh build test guest
	+$(SUBMAKE) stage test-programs guest-programs
	$(AS_ROOT) env $(TEST_TMP) SCAP_KERNELS='$(KERNELS)' SCAP_QEMU_ACCEL='$(SCAP_QEMU_ACCEL)' \
		$(VENV)/bin/pytest -n $(TEST_JOBS) $(PYTEST_TIER) $(PYTEST_ARGS)

DEBIAN_RELEASE ?= trixie
DEBIAN_TARGETS ?= demo test deb

.PHONY: test-debian
test-debian:
	scripts/install-packages.sh root
	$(AS_ROOT) env DEBIAN_MIRROR='$(DEBIAN_MIRROR)' scripts/make-in-root.sh $(DEBIAN_RELEASE) $(DEBIAN_TARGETS)
