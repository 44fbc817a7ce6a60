# The Snort preprocessor. It needs the headers that Snort installs, and is left out without them.

SPD_SOURCES := $(wildcard snort-preproc-spd/*.c)
SPD := $(STAGE)/lib/snort_dynamicpreprocessor/libsf_spd_preproc.so

# The chosen Snort's own description comes first, wherever that Snort is installed.
SNORT_PREFIX := $(patsubst %/bin/,%,$(dir $(realpath $(shell command -v '$(or $(SNORT),snort)'))))
SNORT_PKG_CONFIG := PKG_CONFIG_PATH="$(SNORT_PREFIX:%=%/lib/pkgconfig:)$$PKG_CONFIG_PATH" pkg-config
SNORT_CFLAGS := $(shell $(SNORT_PKG_CONFIG) --cflags snort_preproc snort_output 2>/dev/null)

.PHONY: spd
ifeq ($(SNORT_CFLAGS),)
SPD_UNBUILT := $(SPD_SOURCES)
spd:
	echo 'The spd preprocessor is left out: pkg-config finds no snort_preproc.'
else
spd: $(SPD)
endif

SPD_FLAGS := $(patsubst -I%,-isystem %,$(SNORT_CFLAGS)) -fvisibility=hidden

# Snort's structures change with its build options, and nothing checks most of them.
$(BUILD)/snort-choice: FORCE
	mkdir -p $(@D)
	grep -qsxF -- '$(SPD_FLAGS)' $@ || echo '$(SPD_FLAGS)' >$@

$(call objects,$(SPD_SOURCES)): EXTRA_CFLAGS := $(SPD_FLAGS)
$(call objects,$(SPD_SOURCES)): $(BUILD)/snort-choice

# nodelete, because Snort keeps pointers into it after it has closed its preprocessors.
$(SPD): $(call objects,$(SPD_SOURCES)) $(LIBRARY)
	$(call say,LD)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs,-z,nodelete $(filter %.o,$^) \
		$(call link_library,..) -ldl -o $@
