# The library that the watchdog's tests preload into the real engines.

$(TESTS)/stalls.so: $(call objects,tests/stalls.c)
	$(call link_test,-shared)

test-programs: $(TESTS)/stalls.so
