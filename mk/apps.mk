# The applications. They reach the library through its public API only.

APP_NAMES := scap-flows scap-match scap-classify scap-http
APP_SOURCES := $(wildcard tools/app/*.c) tools/ctl/flags.c lib/base/json.c lib/base/quantity.c
SCAN_SOURCES := $(wildcard tools/scan/*.c)
HTTP_SOURCES := $(wildcard tools/http/*.c)

# Debian 12 ships llhttp only as C sources, in node-llhttp. Without those, it is a library.
LLHTTP_SRC ?= /usr/share/llhttp
LLHTTP_INCLUDE ?= /usr/share/include/llhttp
LLHTTP_SOURCES := $(if $(wildcard $(LLHTTP_SRC)/llhttp.c),$(addprefix llhttp/,api.c http.c llhttp.c))

scap-match_SOURCES := $(SCAN_SOURCES)
scap-match_LIBS := -lhs -lpcre2-8
scap-classify_SOURCES := $(scap-match_SOURCES)
scap-classify_LIBS := $(scap-match_LIBS)
scap-http_SOURCES := $(HTTP_SOURCES) $(LLHTTP_SOURCES)
scap-http_LIBS := $(if $(LLHTTP_SOURCES),,-lllhttp)
app_sources = tools/$(1).c $(APP_SOURCES) $($(1)_SOURCES)

.PHONY: apps
apps: $(addprefix $(STAGE)/bin/,$(APP_NAMES))
test-programs: $(addprefix $(TESTS)/sanitized/,$(APP_NAMES))

define app_rules
$(STAGE)/bin/$(1): $(call objects,$(call app_sources,$(1))) $(LIBRARY)
$(TESTS)/sanitized/$(1): $(call sanitized,$(sort $(call app_sources,$(1)) $(LIB_SOURCES)))
endef
$(foreach name,$(APP_NAMES),$(eval $(call app_rules,$(name))))

$(addprefix $(STAGE)/bin/,$(APP_NAMES)):
	$(call say,LD)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(call link_library,../lib) $($(@F)_LIBS) -o $@

$(addprefix $(TESTS)/sanitized/,$(APP_NAMES)):
	$(call link_test,$(SANITIZE) $(LIB_LIBS) $($(@F)_LIBS))

$(call objects,tools/scap-classify.c) $(call sanitized,tools/scap-classify.c): rules/protocols.patterns
$(call objects,$(HTTP_SOURCES)) $(call sanitized,$(HTTP_SOURCES)): EXTRA_CFLAGS := -isystem $(LLHTTP_INCLUDE)
$(addprefix tidy/,$(HTTP_SOURCES)): TIDY_FLAGS += -isystem $(LLHTTP_INCLUDE)

# $(1) is extra flags. Not our code, so not our warnings.
define compile_llhttp
$(call say,CC)
mkdir -p $(@D)
$(CC) -I$(LLHTTP_INCLUDE) $(CPPFLAGS) $(CFLAGS) $(1) -fPIC -c $< -o $@
endef

$(call objects,$(LLHTTP_SOURCES)): $(BUILD)/obj/llhttp/%.o: $(LLHTTP_SRC)/%.c Makefile
	$(call compile_llhttp)

$(call sanitized,$(LLHTTP_SOURCES)): $(BUILD)/sanitized/llhttp/%.o: $(LLHTTP_SRC)/%.c
	$(call compile_llhttp,-O1 $(SANITIZE))
