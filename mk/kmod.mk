# The kernel module, and the kernels and guest programs that test it.

KDIR ?= /lib/modules/$(shell uname -r)/build
KERNELS ?= $(if $(filter bookworm,$(shell scripts/debian-release.sh)),6.1) 6.12
KMOD := $(BUILD)/kmod
KMOD_FILES := $(wildcard core/*.[ch] kmod/*.[ch])
KMOD_TREE := $(STAGE)/src/streamcap-$(VERSION)
STALE_TRAPS := tests/support/guest/stale_traps
LINUX_CACHE := $(SCAP_CACHE)/linux

.PHONY: kmod-source kmod guest-programs test-kmod test-kmod-range test-kmod-debug
kmod-source: $(KMOD_TREE)/dkms.conf

# A directory's time changes when a file leaves it.
$(KMOD_TREE)/dkms.conf: kmod/dkms.conf kmod/Kbuild $(KMOD_FILES) core/. kmod/. Makefile
	rm -rf $(@D)
	mkdir -p $(@D)
	cp --parents --preserve=timestamps $(KMOD_FILES) $(@D)
	sed 's/@VERSION@/$(VERSION)/' kmod/Kbuild >$(@D)/Kbuild
	sed 's/@VERSION@/$(VERSION)/' $< >$@

kmod: kmod-source
	scripts/build-module.sh $(KMOD_TREE) '$(KDIR)' $(KMOD)/local
	echo 'Built $(KMOD)/local/streamcap.ko'

$(LINUX_CACHE)/%/vmlinuz:
	scripts/fetch-kernel.sh $* $(@D)

$(LINUX_CACHE)/%-debug/vmlinuz: tests/support/guest/debug.config
	scripts/build-debug-kernel.sh $* $< $(@D)

# The tests find each kernel through the link beside its module.
$(KMOD)/%/streamcap.ko: $(KMOD_TREE)/dkms.conf $(LINUX_CACHE)/%/vmlinuz scripts/build-module.sh
	$(call say,KMOD)
	scripts/build-module.sh --strict $(KMOD_TREE) $(LINUX_CACHE)/$*/build $(@D)
	ln -sfn $(abspath $(LINUX_CACHE))/$* $(@D)/linux
	touch $@

$(KMOD)/guest/%/stale_traps.ko: $(wildcard $(STALE_TRAPS)/*) $(LINUX_CACHE)/%/vmlinuz \
		scripts/build-module.sh
	$(call say,KMOD)
	scripts/build-module.sh --strict $(STALE_TRAPS) $(LINUX_CACHE)/$*/build $(@D)
	touch $@

$(KMOD)/dkms: FORCE
	scripts/fetch-dkms.sh $(SCAP_CACHE)/dkms
	mkdir -p $(@D)
	ln -sfn $(abspath $(SCAP_CACHE))/dkms/dkms $@

$(TESTS)/guest/%: $(call objects,tests/support/guest/%.c)
	$(call link_test)

$(TESTS)/kmod/%: $(call objects,tests/kmod/%.c)
	$(call link_test,-pthread)

$(TESTS)/kmod/unruly: $(call objects,tests/kmod/nonsense.c)
guest-programs: $(addprefix $(TESTS)/kmod/,probe tun_writer unruly)

# Elsewhere the tests report a skip, by the same rule: see eval/scap_eval/rig/guest/machine.py.
CAN_BOOT = $(and $(filter x86_64,$(shell uname -m)),$(shell command -v apt-get),$(shell \
	command -v qemu-system-x86_64))
guest-programs: $(TESTS)/guest/agent $(TESTS)/guest/proxy \
	$(if $(CAN_BOOT),$(KERNELS:%=$(KMOD)/%/streamcap.ko) \
		$(KERNELS:%=$(KMOD)/guest/%/stale_traps.ko) $(KMOD)/dkms)

test-kmod:
	+$(MAKE) --no-print-directory run-tests PYTEST_TIER='--full -m guest'

RANGE_TESTS := tests/test_dkms.py $(patsubst %,tests/kmod/test_kmod_%.py,devices instances mapping offloads packets)

# The mirror is asked at each run, because its suites move on.
test-kmod-range:
	scripts/install-packages.sh guest
	set -e; for end in oldest newest; do scripts/fetch-kernel.sh $$end $(LINUX_CACHE)/$$end; done
	+$(MAKE) --no-print-directory test-kmod KERNELS='oldest newest' PYTEST_ARGS=$(call quoted,$(or $(PYTEST_ARGS),$(RANGE_TESTS)))

test-kmod-debug:
	scripts/install-packages.sh debug-kernel
	+$(MAKE) --no-print-directory test-kmod KERNELS='$(patsubst %,%-debug,$(KERNELS:-debug=))'
