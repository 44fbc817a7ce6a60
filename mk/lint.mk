# Formatters and linters, over all code including the tests.

C_DIRECTORIES := core kmod lib daq-scap daq3-scap snort-preproc-spd suricata-capture-scap pcap-shim tools \
	tests bench
C_FILES := $(shell find $(C_DIRECTORIES) -name '*.[ch]')
SHELL_FILES := .ci/run $(wildcard scripts/*.sh eval/scap_eval/rig/guest/*.sh packaging/*/*.sh \
	packaging/debian/*.post* suricata-capture-scap/*/*.sh)
TIDY_TARGETS := $(addprefix tidy/,$(filter-out $(SPD_UNBUILT),$(filter %.c,$(C_FILES))))
TIDY_FLAGS = $(OWN_CPPFLAGS) $(WARNINGS)

# What kbuild gives the compiler. The kernel's headers are system headers, so only ours are judged.
TIDY_LINUX := $(LINUX_CACHE)/6.1
TIDY_COMMON = $(wildcard $(TIDY_LINUX)/usr/src/linux-headers-*-common)
TIDY_INCLUDES = $(foreach part,arch/x86/include include,$(TIDY_COMMON)/$(part) $(TIDY_COMMON)/$(part)/uapi) \
	$(addprefix $(TIDY_LINUX)/build/,include include/generated/uapi arch/x86/include/generated \
		arch/x86/include/generated/uapi)
KERNEL_TIDY_FLAGS = --target=x86_64-linux-gnu -std=gnu11 -O2 -nostdinc -fshort-wchar -mfentry -I. \
	$(addprefix -isystem ,$(TIDY_INCLUDES)) \
	$(patsubst %,-include linux/%.h,compiler-version kconfig compiler_types) \
	-D__KERNEL__ -DMODULE -DCC_USING_FENTRY -DSCAP_VERSION='"$(VERSION)"' \
	-DKBUILD_MODNAME='"streamcap"' -DKBUILD_BASENAME='"streamcap"' -D__KBUILD_MODNAME=kmod_streamcap \
	-Wall -Wno-pointer-sign -Wno-gnu

.PHONY: lint lint-quick lint-tidy lint-format lint-python lint-shell lint-circles format $(TIDY_TARGETS)
lint:
	+$(MAKE) --no-print-directory --keep-going -j1 lint-quick lint-tidy

lint-quick:
	scripts/install-packages.sh build lint
	+$(SUBMAKE) $(SURICATA_HEADERS_READY) $(VENV)/dev-installed $(TIDY_LINUX)/vmlinuz
	+$(SUBMAKE) --keep-going --output-sync lint-format lint-python lint-shell lint-circles

# It reads what lint-quick has built and writes nothing, so it can run beside the tests.
lint-tidy:
	+$(SUBMAKE) --keep-going --output-sync $(filter-out $(DAQ3_UNBUILT:%=tidy/%),$(TIDY_TARGETS))

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-python:
	$(VENV)/bin/ruff check --quiet .
	$(VENV)/bin/ruff format --check --quiet .
	$(VENV)/bin/mypy --strict --no-error-summary eval/scap_eval attack-traces/scap_traces bench \
		suricata-capture-scap/scap-plugin

lint-shell:
	shellcheck --external-sources $(SHELL_FILES)

# Calls point one way, between the files of the library, the tools and the module, and their folders.
CIRCLE_OBJECTS = $(call objects,$(LIB_SOURCES) $(wildcard tools/*.c tools/*/*.c))
lint-circles: $(CIRCLE_OBJECTS) $(KMOD)/6.1/streamcap.ko
	scripts/check-circles.sh $(CIRCLE_OBJECTS)
	scripts/check-circles.sh $(patsubst %.c,$(KMOD)/6.1/%.o,$(wildcard kmod/*.c))

$(addprefix tidy/,$(BPF_SOURCES)): TIDY_FLAGS = $(BPF_FLAGS)
$(addprefix tidy/,$(PLUGIN_SOURCES)): TIDY_FLAGS += $(PLUGIN_FLAGS)
$(addprefix tidy/,$(SPD_SOURCES)): TIDY_FLAGS += $(SPD_FLAGS)
$(filter tidy/kmod/% tidy/$(STALE_TRAPS)/%,$(TIDY_TARGETS)): TIDY_FLAGS = $(KERNEL_TIDY_FLAGS)
$(TIDY_TARGETS): tidy/%:
	output=$$(clang-tidy --quiet $* -- $(TIDY_FLAGS) 2>&1) || { echo "$$output"; exit 1; }

format: $(VENV)/dev-installed
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --quiet --select I --fix .
	$(VENV)/bin/ruff format --quiet .
