# The DAQ 2 module, and the programs that test it. It needs libdaq 2's headers, and is left out without them.

DAQ_SOURCES := $(wildcard daq-scap/*.c)
DAQ_MODULE := $(STAGE)/lib/daq/daq_scap.so

# Only libdaq 2 has daq_api.h. One that was installed with Snort comes before the compiler's own.
DAQ_PREFIX ?= $(if $(wildcard $(SNORT_PREFIX)/include/daq_api.h),$(SNORT_PREFIX))
DAQ_FLAGS := $(DAQ_PREFIX:%=-I%/include)
DAQ_LIBS := $(DAQ_PREFIX:%=-L%/lib) $(DAQ_PREFIX:%=-Wl,-rpath,%/lib) -ldaq
HAS_DAQ := $(shell $(CC) $(CPPFLAGS) $(DAQ_FLAGS) -include daq_api.h -E -x c /dev/null \
	>/dev/null 2>&1 && echo yes)

.PHONY: daq
ifdef HAS_DAQ
daq: $(DAQ_MODULE)
else
daq:
	rm -rf $(dir $(DAQ_MODULE))
	echo 'The DAQ module for Snort 2.9 is left out: daq_api.h was not found. Set DAQ_PREFIX to your libdaq 2.'

# Many tests of the feed and of the kernel module go through this module, so they borrow Debian 12's libdaq.
BORROWED_DAQ := $(SCAP_CACHE)/libdaq/libdaq.a
DAQ_FLAGS := -isystem $(dir $(BORROWED_DAQ))usr/include
DAQ_LIBS := $(BORROWED_DAQ) -ldl
test-programs guest-programs: $(if $(CAN_FETCH_PROGRAMS),$(TESTS)/plain/daq/daq_scap.so)

$(BORROWED_DAQ):
	scripts/fetch-program.sh $(@D) libdaq-dev usr/lib/x86_64-linux-gnu/libdaq.a bookworm
endif

$(BUILD)/daq-choice: FORCE $(BORROWED_DAQ)
	mkdir -p $(@D)
	grep -qsxF -- '$(DAQ_FLAGS)' $@ || echo '$(DAQ_FLAGS)' >$@

DAQ_USERS := daq-scap/module.c daq-scap/variables.c tests/daq_client.c
DAQ_OBJECTS := $(foreach kind,objects sanitized threaded,$(call $(kind),$(DAQ_USERS)))
$(DAQ_OBJECTS): $(BUILD)/daq-choice
$(DAQ_OBJECTS) $(addprefix tidy/,$(DAQ_USERS)): private OWN_CPPFLAGS += $(DAQ_FLAGS)
$(call objects,$(DAQ_SOURCES)): private EXTRA_CFLAGS := -fvisibility=hidden

$(DAQ_MODULE): $(call objects,$(DAQ_SOURCES)) $(LIBRARY)
	$(call say,LD)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs $(filter %.o,$^) $(call link_library,..) -o $@

$(TESTS)/plain/daq/daq_scap.so: $(call objects,$(DAQ_SOURCES)) $(LIBRARY)
	$(call link_test,-shared $(call link_library,../../../stage/lib))

$(TESTS)/sanitized/daq/daq_scap.so: $(call sanitized,$(DAQ_SOURCES) $(LIB_SOURCES))
	$(call link_test,$(SANITIZE) -shared $(LIB_LIBS))

$(THREADS)/daq/daq_scap.so: $(call threaded,$(DAQ_SOURCES) $(LIB_SOURCES))
	$(call link_test,-fsanitize=thread -shared $(LIB_LIBS))

$(TESTS)/plain/daq_client: $(call objects,tests/daq_client.c)
	$(call link_test,$(DAQ_LIBS) -lpcap)

$(TESTS)/sanitized/daq_client: $(call sanitized,tests/daq_client.c)
	$(call link_test,$(SANITIZE) $(INTERCEPTED) $(DAQ_LIBS) -lpcap)

$(THREADS)/daq_client: $(call threaded,tests/daq_client.c)
	$(call link_test,-fsanitize=thread $(INTERCEPTED) $(DAQ_LIBS) -lpcap)

ifneq ($(HAS_DAQ)$(CAN_FETCH_PROGRAMS),)
test-programs: $(addprefix $(TESTS)/,plain/daq_client sanitized/daq_client sanitized/daq/daq_scap.so)
thread-programs: $(THREADS)/daq_client $(THREADS)/daq/daq_scap.so
endif
