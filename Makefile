# make          everything, into build/stage
# make install  what has been built, into PREFIX; make uninstall removes it
# make deb      Debian packages, into build/deb
# make kmod     the kernel module, for the running kernel or KDIR
# make demo     stock capture against Scap, under overload
#               make demo-fleet shows three sensors as one
# make test     the tests for every change; make test-all runs all of them
# make lint     formatters and linters
# make eval     every experiment, into build/eval/report.html
# make bench    the measurements of docs/performance.md
#
# docs/building.md describes the variables.

VERSION := 0.1.0
BUILD := build
STAGE := $(BUILD)/stage

# Hardened as Debian's packages are.
CPPFLAGS ?= -D_FORTIFY_SOURCE=2
CFLAGS ?= -O2 -g -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
CLANG ?= clang
WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes -Wvla -Wformat=2
OWN_CPPFLAGS = -std=gnu11 -D_GNU_SOURCE -I. -Ilib/include -DSCAP_VERSION='"$(VERSION)"' \
	-DSCAP_BPF_DIRECTORY='"$(BPF_DIRECTORY)"'
COMPILE = $(CC) $(OWN_CPPFLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(EXTRA_CFLAGS) -MMD -MP
SUBMAKE := $(MAKE) --no-print-directory -j$(shell nproc)

ifndef V
MAKEFLAGS += --silent
say = @printf '  %-6s %s\n' $(1) $@
endif

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all stage clean FORCE

# Packages come first and alone, because every other rule needs them.
all:
	scripts/install-packages.sh build
	+$(SUBMAKE) stage

include mk/library.mk mk/suricata.mk mk/python.mk mk/spd.mk mk/test.mk mk/kmod.mk \
	mk/lint.mk mk/apps.mk mk/bench.mk mk/scapctl.mk mk/shim.mk mk/eval.mk mk/fuzz.mk mk/threads.mk \
	mk/daq.mk mk/install.mk mk/other-builds.mk mk/stalls.mk mk/snort3.mk mk/fleet.mk

# The mark tells make install, which builds nothing, that there is a whole build.
stage: library daq daq3 spd shim tools apps fleet suricata kmod-source man
	touch $(BUILD)/complete

clean:
	rm -rf $(BUILD)

-include $(shell find $(addprefix $(BUILD)/,obj sanitized fuzzed threads) -name '*.d' 2>/dev/null)
