# The threaded programs once more, under TSan.

THREADS := $(TESTS)/threads
threaded = $(patsubst %.c,$(BUILD)/threads/%.o,$(1))

$(BUILD)/threads/%.o: %.c
	$(call say,CC)
	mkdir -p $(@D)
	$(COMPILE) -O1 -fPIC -fsanitize=thread -U_FORTIFY_SOURCE -Wno-tsan -c $< -o $@

$(BUILD)/threads/lib/source/cut_program.o: $(BPF_OBJECTS)

$(THREADS)/feed_workers: $(call threaded,tests/threads/feed_workers.c $(LIB_SOURCES))
	$(call link_test,-fsanitize=thread $(LIB_LIBS))

$(THREADS)/feed_placement: $(call threaded,tests/threads/feed_placement.c $(LIB_SOURCES))
	$(call link_test,-fsanitize=thread $(LIB_LIBS))

$(TESTS)/plain/feed_placement: $(call objects,tests/threads/feed_placement.c $(LIB_SOURCES))
	$(call link_test,$(LIB_LIBS))

$(THREADS)/stream_dump: $(call threaded,$(DUMP_SOURCES) $(LIB_SOURCES))
	$(call link_test,-fsanitize=thread $(LIB_LIBS))

.PHONY: thread-programs test-threads
thread-programs: $(addprefix $(THREADS)/,feed_workers feed_placement stream_dump)
test-programs: thread-programs
test-programs guest-programs: $(TESTS)/plain/feed_placement

# Every test of the DAQ module and the library. make test has only a few.
test-threads:
	scripts/install-packages.sh build test
	+$(SUBMAKE) stage thread-programs $(VENV)/dev-installed
	$(AS_ROOT) env SCAP_ALL_THREADED=1 $(VENV)/bin/pytest tests/daq tests/library tests/threads \
		--full -m 'not guest' -k threads $(PYTEST_ARGS)
