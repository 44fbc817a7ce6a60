# The libFuzzer targets, under ASan and UBSan. The tests run each briefly.

FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 900
FUZZ_FLAGS := -g -O1 -fno-sanitize-recover=all -fno-omit-frame-pointer
fuzzed = $(patsubst %.c,$(BUILD)/fuzzed/%.o,$(1))

$(BUILD)/fuzzed/%.o: %.c
	$(call say,CC)
	mkdir -p $(@D)
	$(CLANG) $(OWN_CPPFLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link,address,undefined \
		$(FUZZ_TRACING) -MMD -MP -c $< -o $@

# Tracing the comparisons in loops over every byte would take half of the time.
$(call fuzzed,tests/unit/craft.c core/checksum.c): FUZZ_TRACING := -fno-sanitize-coverage=trace-cmp

$(BUILD)/fuzzed/lib/source/cut_program.o: $(BPF_OBJECTS)

# An archive, so that each target takes only what it uses.
$(BUILD)/fuzzed/all.a: $(call fuzzed,$(sort $(LIB_SOURCES) tests/fuzz/fuzz.c tests/fuzz/script.c \
		tests/unit/craft.c $(patsubst %,daq-scap/%.c,framing snort_conf) \
		snort-preproc-spd/config.c tools/scan/pattern_line.c \
		$(patsubst %,tools/broker/%.c,credentials flow_count request subjects) \
		$(patsubst %,tools/fleet/%.c,anonymiser loss_compare loss_counts packet_stream) \
		$(wildcard $(patsubst %,tools/%/*.c,archive ctl ledger records spool status))))
	rm -f $@
	$(AR) qcs $@ $^

$(TESTS)/fuzz/%: $(BUILD)/fuzzed/tests/fuzz/fuzz_%.o $(BUILD)/fuzzed/all.a
	$(call say,LD)
	mkdir -p $(@D)
	$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer,address,undefined $^ $(LIB_LIBS) $(SCAPCTL_LIBS) -lcrypto -o $@

test-programs: $(FUZZ_TARGETS:%=$(TESTS)/fuzz/%)

.PHONY: fuzz
fuzz:
	scripts/install-packages.sh build test
	+$(SUBMAKE) $(FUZZ_TARGETS:%=fuzz-%)

# The corpus is kept, so a later run goes on from it.
fuzz-%: $(TESTS)/fuzz/% $(VENV)/installed
	$(VENV)/bin/python tests/fuzz/fuzz_seeds.py $* $(BUILD)/fuzz/$*
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=30 -close_fd_mask=3 \
		-artifact_prefix=$(BUILD)/fuzz/$*- $(BUILD)/fuzz/$* 2>$(BUILD)/fuzz/$*.log || \
		{ tail -n 60 $(BUILD)/fuzz/$*.log; exit 1; }
	echo "$*: $$(tail -n 1 $(BUILD)/fuzz/$*.log)"
