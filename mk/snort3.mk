# The DAQ 3 module, and the program that tests it. They need libdaq 3's headers, and are left out without them.

DAQ3_SOURCES := $(wildcard daq3-scap/*.c) $(patsubst %,daq-scap/%.c,daq_var framing log readiness)
DAQ3_MODULE := $(STAGE)/lib/daq3/daq_scap.so

# libdaq's structures have changed without a new API version, so the one that Snort loads comes first.
SNORT3_PROGRAM := $(realpath $(shell command -v '$(or $(SNORT3),snort)'))
SNORT3_LIBDIRS := $(dir $(if $(SNORT3_PROGRAM),$(shell ldd '$(SNORT3_PROGRAM)' 2>/dev/null | \
	awk '$$1 == "libdaq.so.3" { print $$3 }'))) $(patsubst %/bin/,%/lib/,$(dir $(SNORT3_PROGRAM)))
daq3_config = $(shell PKG_CONFIG_PATH="$$(printf '%spkgconfig:' $(SNORT3_LIBDIRS))$$PKG_CONFIG_PATH" \
	pkg-config $(1) 'libdaq >= 3.0.16' 2>/dev/null)
DAQ3_INCLUDE := $(call daq3_config,--variable=includedir)
DAQ3_LIBDIR := $(call daq3_config,--variable=libdir)
DAQ3_USERS := $(patsubst %,daq3-scap/%.c,module pool worker) tests/daq3_client.c

.PHONY: daq3
ifdef DAQ3_INCLUDE
daq3: $(DAQ3_MODULE)
test-programs: $(addprefix $(TESTS)/,plain/daq3_client sanitized/daq3_client sanitized/daq3/daq_scap.so)
thread-programs: $(THREADS)/daq3_client $(THREADS)/daq3/daq_scap.so
else
DAQ3_UNBUILT := $(DAQ3_USERS)
daq3:
	rm -rf $(dir $(DAQ3_MODULE))
	echo 'The DAQ module for Snort 3 is left out: no libdaq 3.0.16 or later was found. Set SNORT3 to your Snort 3.'
endif

# Changes with the headers, whose times a package may have set to any day.
$(BUILD)/daq3-choice: FORCE
	mkdir -p $(@D)
	choice='$(DAQ3_INCLUDE) $(call daq3_config,--modversion)'; \
		grep -qsxF -- "$$choice" $@ || echo "$$choice" >$@

DAQ3_OBJECTS := $(foreach kind,objects sanitized threaded,$(call $(kind),$(DAQ3_USERS)))
$(DAQ3_OBJECTS): $(BUILD)/daq3-choice
$(DAQ3_OBJECTS) $(addprefix tidy/,$(DAQ3_USERS)): private OWN_CPPFLAGS += \
	$(addprefix -isystem ,$(filter-out /usr/include,$(DAQ3_INCLUDE)))
$(call objects,$(DAQ3_SOURCES)): private EXTRA_CFLAGS := -fvisibility=hidden

# nodelete, because it sets Snort's exit status after Snort has closed it.
$(DAQ3_MODULE): $(call objects,$(DAQ3_SOURCES)) $(LIBRARY)
	$(call say,LD)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs,-z,nodelete $(filter %.o,$^) \
		$(call link_library,..) -ldl -o $@

$(TESTS)/sanitized/daq3/daq_scap.so: $(call sanitized,$(DAQ3_SOURCES) $(LIB_SOURCES))
	$(call link_test,$(SANITIZE) -shared $(LIB_LIBS))

$(THREADS)/daq3/daq_scap.so: $(call threaded,$(DAQ3_SOURCES) $(LIB_SOURCES))
	$(call link_test,-fsanitize=thread -shared $(LIB_LIBS))

DAQ3_CLIENT_LIBS := -L$(DAQ3_LIBDIR) -Wl,-rpath,$(DAQ3_LIBDIR) -ldaq -lpcap -pthread

$(TESTS)/plain/daq3_client: $(call objects,tests/daq3_client.c)
	$(call link_test,$(DAQ3_CLIENT_LIBS))

$(TESTS)/sanitized/daq3_client: $(call sanitized,tests/daq3_client.c)
	$(call link_test,$(SANITIZE) $(INTERCEPTED) $(DAQ3_CLIENT_LIBS))

$(THREADS)/daq3_client: $(call threaded,tests/daq3_client.c)
	$(call link_test,-fsanitize=thread $(INTERCEPTED) $(DAQ3_CLIENT_LIBS))
