# libstreamcap.

BPF_SOURCES := $(wildcard lib/source/*.bpf.c)
BPF_DIRECTORY := $(BUILD)/obj/bpf
BPF_OBJECTS := $(BPF_SOURCES:lib/source/%.c=$(BPF_DIRECTORY)/%.o)
# v3 spills 32-bit registers, which Linux 6.1 may refuse to a loader without CAP_PERFMON.
BPF_FLAGS = -target bpf -mcpu=v2 -std=gnu11 -ffreestanding -I. \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch)
CORE_SOURCES := $(wildcard core/*.c)
LIB_SOURCES := $(CORE_SOURCES) $(filter-out $(BPF_SOURCES),$(wildcard lib/*/*.c lib/feed/*/*.c))
LIB_LIBS := -lpcap -lbpf -lhs -lxxhash -lsqlite3 -lz -lmd -lresolv -pthread

SONAME := libstreamcap.so.1
LIBRARY := $(STAGE)/lib/libstreamcap.so
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# $(1) is the way from the linked file to the library, so that the tree can be moved.
link_library = -L$(STAGE)/lib -lstreamcap -Wl,-rpath,'$$ORIGIN/$(1)' -pthread

.PHONY: library
library: $(LIBRARY) $(STAGE)/lib/pkgconfig/streamcap.pc $(STAGE)/include/streamcap/scap.h

# The Makefile has the default flags.
$(BUILD)/obj/%.o: %.c Makefile
	$(call say,CC)
	mkdir -p $(@D)
	$(COMPILE) -fPIC -fno-semantic-interposition -c $< -o $@

# The core is kernel code.
$(call objects,$(CORE_SOURCES)): EXTRA_CFLAGS := -Wframe-larger-than=512

$(BPF_OBJECTS): $(BPF_DIRECTORY)/%.o: lib/source/%.c
	$(call say,BPF)
	mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -O2 -g -Wall -MMD -MP -c $< -o $@

$(BUILD)/obj/lib/source/cut_program.o $(BUILD)/sanitized/lib/source/cut_program.o: $(BPF_OBJECTS)
$(patsubst %,$(BUILD)/%/lib/snort3/probe.o,obj sanitized fuzzed threads): lib/snort3/probe.lua

$(BUILD)/libstreamcap.map: lib/libstreamcap.map Makefile
	mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@

# nodelete, because a SIGBUS handler that the program sets during a capture may go on calling ours.
$(LIBRARY): $(call objects,$(LIB_SOURCES)) $(BUILD)/libstreamcap.map
	$(call say,LD)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--version-script=$(BUILD)/libstreamcap.map \
		-Wl,-z,defs,-z,nodelete,-Bsymbolic $(filter %.o,$^) $(LIB_LIBS) -o $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

$(STAGE)/lib/pkgconfig/streamcap.pc: lib/streamcap.pc.in Makefile
	mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@

$(STAGE)/include/%.h: lib/include/%.h
	install -D -m 644 $< $@
