# The clients of the public API that test it and measure it.

DUMP_SOURCES := $(wildcard tests/library/*.c)
BENCH := $(BUILD)/bench

$(TESTS)/plain/stream_dump: $(call objects,$(DUMP_SOURCES)) $(LIBRARY)
	$(call link_test,$(call link_library,../../stage/lib))

$(TESTS)/sanitized/stream_dump: $(call sanitized,$(DUMP_SOURCES) $(LIB_SOURCES))
	$(call link_test,$(SANITIZE) $(LIB_LIBS))

test-programs: $(TESTS)/plain/stream_dump $(TESTS)/sanitized/stream_dump

BENCH_CLIENTS := $(addprefix $(BENCH)/,delivery_scap loss_matcher scale_counter)

$(BENCH_CLIENTS): $(BENCH)/%: $(call objects,bench/%.c) $(LIBRARY)
	$(call link_test,$(call link_library,../stage/lib))

$(BENCH)/delivery_libnids: $(call objects,bench/delivery_libnids.c)
	$(call link_test,-lnids)

$(BENCH)/delivery_scap $(BENCH)/delivery_libnids: $(call objects,bench/touch.c)

$(BENCH)/scale_generator: $(call objects,bench/scale_generator.c)
	$(call link_test)

PAGER_FEED_LIBS := -Wl,--wrap=scap_source_open $(LIB_LIBS)
$(BENCH)/pager_feed: $(call objects,bench/pager_feed.c $(LIB_SOURCES))
	$(call link_test,$(PAGER_FEED_LIBS))

.PHONY: bench-programs bench-library
bench-programs: $(BENCH_CLIENTS) $(BENCH)/delivery_libnids $(BENCH)/scale_generator \
	$(BENCH)/pager_feed

bench-library:
	scripts/install-packages.sh build test bench
	+$(SUBMAKE) bench-programs $(TRACE)/trace.pcap
	$(VENV)/bin/python -m bench delivery --trace $(TRACE)/trace.pcap
	$(VENV)/bin/python -m bench scale
	$(AS_ROOT) $(VENV)/bin/python -m bench loss --trace $(TRACE)/trace.pcap
