# The harness and the trace generator, in a virtual environment, and what runs on them.

comma := ,
PYTHON ?= python3
VENV := $(BUILD)/venv
SCAP_TEST_DATA ?= ../shared
TRACE := $(BUILD)/trace
ENGINES := suricata snort snort3
export SCAP_TEST_DATA

$(VENV)/installed: eval/pyproject.toml attack-traces/pyproject.toml
	$(call say,VENV)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -e './eval[plots]' -e ./attack-traces
	touch $@

$(VENV)/dev-installed: requirements-dev.txt $(VENV)/installed
	$(VENV)/bin/pip install -q -r $<
	touch $@

TRACE_SOURCES := $(shell find attack-traces -name '*.py')

# Ten times the 32M of memory that the experiments give each capture.
$(TRACE)/trace.pcap: $(VENV)/installed $(TRACE_SOURCES)
	$(VENV)/bin/scap-traces generate --seed 1 --size 330M --out $(@D)

$(TRACE)/sensor/trace.pcap: $(VENV)/installed $(TRACE_SOURCES)
	$(VENV)/bin/scap-traces generate --seed 1 --size 330M --mix sensor --out $(@D)

LOAD_RULES_suricata := 15000
LOAD_RULES_snort := 1500
LOAD_RULES_snort3 := 1500
$(TRACE)/load-%.rules: $(VENV)/installed $(TRACE_SOURCES)
	mkdir -p $(@D)
	$(VENV)/bin/scap-traces load-rules --engine $* --count $(LOAD_RULES_$*) >$@

# Replaying needs a network namespace. Without root or sudo, the live tests report a skip.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,$(if $(shell command -v sudo),sudo \
	--preserve-env=SNORT$(comma)SNORT3$(comma)SCAP_TEST_DATA \
	env "PATH=$$PATH" PYTHONDONTWRITEBYTECODE=1))
SCAP_EVAL := $(AS_ROOT) $(VENV)/bin/scap-eval
LABELLED_TRACE := --trace $(TRACE)/trace.pcap --labels $(TRACE)/labels.jsonl

.PHONY: demo demo-inputs bench bench-paging
demo-inputs: $(TRACE)/sensor/trace.pcap $(ENGINES:%=$(TRACE)/load-%.rules)

demo:
	scripts/install-packages.sh build replay
	+$(SUBMAKE) stage demo-inputs
	$(SCAP_EVAL) demo --trace $(TRACE)/sensor/trace.pcap --labels $(TRACE)/sensor/labels.jsonl \
		$(foreach engine,$(ENGINES),--$(engine)-rules rules/$(engine).rules \
			rules/$(engine)-classes.rules $(TRACE)/load-$(engine).rules)

# Six of these rules need Snort's SSL preprocessor, which rules/snort.conf does not load.
$(TRACE)/public-%.rules: $(SCAP_TEST_DATA)/rules/et-open-%.rules.gz
	mkdir -p $(@D)
	zcat $< $(if $(filter snort,$*),| grep -vE 'ssl_(version|state)') >$@

$(TRACE)/public-snort3.rules: $(SCAP_TEST_DATA)/rules/snort3-community.rules.gz
	mkdir -p $(@D)
	zcat $< >$@

# Both Snorts are called snort, so only its version tells which engine a program is.
snort_engine = $(if $(shell command -v '$1'),$(if $(shell '$1' -V 2>&1 | grep 'Version 3\.'),snort3,snort))
BENCH_ENGINES ?= suricata $(filter snort,$(call snort_engine,$(or $(SNORT),snort))) \
	$(filter snort3,$(call snort_engine,$(or $(SNORT3),snort)))

PUBLIC_SETS = $(patsubst %,$(SCAP_TEST_DATA)/rules/%.rules.gz,\
	$(subst et-open-snort3,snort3-community,$(BENCH_ENGINES:%=et-open-%)))
BENCH_RULES ?= $(if $(filter-out $(wildcard $(PUBLIC_SETS)),$(PUBLIC_SETS)),load,public)

bench:
	scripts/install-packages.sh build replay
	+$(SUBMAKE) stage $(TRACE)/trace.pcap $(BENCH_ENGINES:%=$(TRACE)/$(BENCH_RULES)-%.rules)
	mkdir -p $(BUILD)/bench
	set -e; for engine in $(BENCH_ENGINES); do \
		set -- --engine $$engine --rules rules/$$engine.rules $(TRACE)/$(BENCH_RULES)-$$engine.rules; \
		$(SCAP_EVAL) overload "$$@" $(LABELLED_TRACE) --tuned --scap-option spool-size=32M \
			--json $(BUILD)/bench/$$engine-overload.json; \
		$(SCAP_EVAL) cost "$$@" --trace $(TRACE)/trace.pcap --json $(BUILD)/bench/$$engine-cost.json; \
		$(SCAP_EVAL) speedup "$$@" $(LABELLED_TRACE) --json $(BUILD)/bench/$$engine-speedup.json; \
	done

# The burst must be ten times the memory, and only four fifths of the trace are in it.
PAGING_MEMORY := --memory 24M

# Crafted traffic lasts as long as the background, and Snort 2.9 is ten times slower than Suricata.
$(TRACE)/short/trace.pcap: $(VENV)/installed $(TRACE_SOURCES)
	$(VENV)/bin/scap-traces generate --seed 1 --size 30M --out $(@D)

bench-paging:
	scripts/install-packages.sh build replay
	+$(SUBMAKE) stage $(BUILD)/bench/pager_feed $(TRACE)/trace.pcap $(TRACE)/short/trace.pcap \
		$(BENCH_ENGINES:%=$(TRACE)/$(BENCH_RULES)-%.rules)
	$(SCAP_EVAL) paging --rules rules/suricata.rules --trace $(TRACE)/trace.pcap --memory 128M \
		--feeder $(BUILD)/bench/pager_feed --loops 4 --json $(BUILD)/bench/pager.json
	set -e; for engine in $(BENCH_ENGINES); do \
		slow=rules/$$engine-slow.rules; out=$(BUILD)/bench/$$engine; \
		background=$(TRACE); [ $$engine != snort ] || background=$(TRACE)/short; \
		set -- --engine $$engine --rules rules/$$engine.rules $(TRACE)/$(BENCH_RULES)-$$engine.rules; \
		$(SCAP_EVAL) burst "$$@" $(LABELLED_TRACE) $(PAGING_MEMORY) --json $$out-burst.json; \
		$(SCAP_EVAL) paging "$$@" --trace $(TRACE)/trace.pcap --json $$out-paging.json; \
		$(SCAP_EVAL) pcre "$$@" $$slow --trace $$background/trace.pcap \
			--labels $$background/labels.jsonl --memory 8M --json $$out-pcre.json; \
		$(SCAP_EVAL) watchdog --engine $$engine --rules $$slow --json $$out-watchdog.json; \
		for busy in '' --busy; do \
			$(SCAP_EVAL) watchdog-cost "$$@" --trace $(TRACE)/trace.pcap $$busy \
				--json $$out-watchdog-cost$${busy#-}.json; \
		done; \
	done

# Stock engines miss some straddling markers even when calm; 80 leaves over 60 to measure with.
$(TRACE)/deep/trace.pcap: $(VENV)/installed $(TRACE_SOURCES)
	$(VENV)/bin/scap-traces generate --seed 1 --size 100M --deep 80 --keepalive 64 --out $(@D)

$(TRACE)/light/trace.pcap: $(VENV)/installed $(TRACE_SOURCES)
	$(VENV)/bin/scap-traces generate --seed 2 --size 60M --attacks 0 --out $(@D)

.PHONY: bench-discarding discarding-inputs
discarding-inputs: $(addsuffix /trace.pcap,$(TRACE) $(TRACE)/deep $(TRACE)/light) \
	$(BENCH_ENGINES:%=$(TRACE)/$(BENCH_RULES)-%.rules)

bench-discarding:
	scripts/install-packages.sh build replay
	+$(SUBMAKE) stage discarding-inputs
	mkdir -p $(BUILD)/bench
	set -e; for engine in $(BENCH_ENGINES); do \
		out=$(BUILD)/bench/$$engine; \
		set -- --engine $$engine --rules rules/$$engine.rules $(TRACE)/$(BENCH_RULES)-$$engine.rules; \
		$(SCAP_EVAL) heads "$$@" $(LABELLED_TRACE) --ceiling --json $$out-heads.json; \
		$(SCAP_EVAL) triage "$$@" --trace $(TRACE)/deep/trace.pcap \
			--labels $(TRACE)/deep/labels.jsonl --json $$out-triage.json; \
		[ $$engine != snort ] || $(SCAP_EVAL) spd "$$@" $(LABELLED_TRACE) \
			--light-trace $(TRACE)/light/trace.pcap --json $$out-spd.json; \
	done

$(TRACE)/small-flows.pcap: SMALL_FLOWS := --flows 200000 --packets 5
$(TRACE)/many-flows.pcap: SMALL_FLOWS := --flows 600000 --packets 2
$(TRACE)/small-flows.pcap $(TRACE)/many-flows.pcap: $(VENV)/installed $(TRACE_SOURCES)
	mkdir -p $(@D)
	$(VENV)/bin/scap-traces small-flows $(SMALL_FLOWS) --out $@

$(TRACE)/below-mss/trace.pcap: $(VENV)/installed $(TRACE_SOURCES)
	$(VENV)/bin/scap-traces generate --seed 1 --sender-mss 1380 --always-push --out $(@D)

FEW_RULES := --rules rules/suricata.rules
FULL_RULES = $(FEW_RULES) $(or $(wildcard $(SCAP_TEST_DATA)/rules/et-open-2023-suricata.rules.gz),\
	$(TRACE)/$(BENCH_RULES)-suricata.rules)

.PHONY: bench-overhead
bench-overhead:
	scripts/install-packages.sh build replay
	+$(SUBMAKE) stage $(addprefix $(TRACE)/,trace.pcap small-flows.pcap many-flows.pcap \
		below-mss/trace.pcap $(BENCH_RULES)-suricata.rules)
	$(SCAP_EVAL) cost $(FEW_RULES) --trace $(TRACE)/small-flows.pcap
	$(SCAP_EVAL) cost $(FULL_RULES) --trace $(TRACE)/trace.pcap
	$(SCAP_EVAL) cost $(FEW_RULES) --trace $(TRACE)/many-flows.pcap --repeats 1 --rate 20 \
		--scap-option max-flows=1000000
	$(SCAP_EVAL) share $(FULL_RULES) --trace $(TRACE)/trace.pcap
	$(SCAP_EVAL) speedup $(FULL_RULES) --trace $(TRACE)/below-mss/trace.pcap
