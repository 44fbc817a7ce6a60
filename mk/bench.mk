# The clients of the public API that test it and measure it.

DUMP_SOURCES := $(wildcard tests/library/*.c)
BENCH := $(BUILD)/bench

$(TESTS)/plain/stream_dump: $(call objects,$(DUMP_SOURCES)) $(LIBRARY)
	$(call link_test,$(call link_library,../../stage/lib))

$(TESTS)/sanitized/stream_dump: $(call sanitized,$(DUMP_SOURCES) $(LIB_SOURCES))
	$(call link_test,$(SANITIZE) $(LIB_LIBS))

test-programs: $(TESTS)/plain/stream_dump $(TESTS)/sanitized/stream_dump

BENCH_CLIENTS := $(addprefix $(BENCH)/,delivery_live delivery_scap loss_matcher scale_counter)

$(BENCH_CLIENTS): $(BENCH)/%: $(call objects,bench/%.c) $(LIBRARY)
	$(call link_test,$(call link_library,../stage/lib) $(BENCH_LIBS))

$(BENCH)/delivery_libnids: $(call objects,bench/delivery_libnids.c)
	$(call link_test,-lnids $(BENCH_LIBS))

$(addprefix $(BENCH)/delivery_,live scap libnids): $(call objects,bench/touch.c)
$(addprefix $(BENCH)/delivery_,scap libnids): $(call objects,bench/match.c)
$(addprefix $(BENCH)/delivery_,scap libnids): private BENCH_LIBS := -lhs

$(BENCH)/scale_generator $(BENCH)/delivery_sender: $(BENCH)/%: $(call objects,bench/%.c)
	$(call link_test)

PAGER_FEED_LIBS := -Wl,--wrap=scap_source_open $(LIB_LIBS)
$(BENCH)/pager_feed: $(call objects,bench/pager_feed.c $(LIB_SOURCES))
	$(call link_test,$(PAGER_FEED_LIBS))

$(addprefix $(BENCH)/,archive_sample feed_client shards_client triage_scan): $(BENCH)/%: $(call objects,bench/%.c $(LIB_SOURCES))
	$(call link_test,$(LIB_LIBS))

test-programs: $(BENCH)/feed_client $(BENCH)/triage_scan

.PHONY: bench-programs bench-library bench-triage bench-kmod
bench-programs: $(BENCH_CLIENTS) \
	$(addprefix $(BENCH)/,archive_sample delivery_libnids delivery_sender feed_client pager_feed \
		scale_generator shards_client triage_scan)

bench-library:
	scripts/install-packages.sh build replay bench
	+$(SUBMAKE) apps bench-programs $(TRACE)/trace.pcap
	$(VENV)/bin/python -m bench delivery --trace $(TRACE)/trace.pcap
	$(VENV)/bin/python -m bench scale
	$(VENV)/bin/python -m bench floods
	$(AS_ROOT) $(VENV)/bin/python -m bench loss --trace $(TRACE)/trace.pcap
	$(AS_ROOT) $(VENV)/bin/python -m bench workers --trace $(TRACE)/trace.pcap
	$(AS_ROOT) $(VENV)/bin/python -m bench feed --trace $(TRACE)/trace.pcap
	$(AS_ROOT) $(VENV)/bin/python -m bench shards --trace $(TRACE)/trace.pcap

TRIAGE_RULES = $(foreach engine,$(ENGINES),$(TRACE)/$(BENCH_RULES)-$(engine).rules)

bench-triage:
	scripts/install-packages.sh build replay
	+$(SUBMAKE) $(BENCH)/triage_scan $(TRACE)/trace.pcap $(TRIAGE_RULES)
	$(VENV)/bin/python -m bench triage --trace $(TRACE)/trace.pcap --rules $(TRIAGE_RULES)

# Small, for an emulated machine, and still ten times the 4M that each engine's capture gets.
$(TRACE)/kmod/trace.pcap: $(VENV)/installed $(TRACE_SOURCES)
	$(VENV)/bin/scap-traces generate --seed 1 --size 42M --out $(@D)

bench-kmod:
	scripts/install-packages.sh build replay guest
	+$(SUBMAKE) stage guest-programs $(BENCH)/delivery_live $(BENCH)/delivery_sender \
		$(TRACE)/kmod/trace.pcap
	$(AS_ROOT) $(VENV)/bin/python -m bench kmod --kernels $(KERNELS)
