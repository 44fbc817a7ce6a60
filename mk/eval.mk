# The evaluation: every experiment, into one report.

# A quick run starts an engine some seventy times, so its rules must load at once.
EVAL_KIND = $(if $(QUICK),costly,$(BENCH_RULES))
EVAL_2023 = $(if $(filter public,$(EVAL_KIND)),$(wildcard $(SCAP_TEST_DATA)/rules/et-open-2023-suricata.rules.gz))
EVAL_RULES_suricata = $(or $(EVAL_2023),$(TRACE)/$(EVAL_KIND)-suricata.rules)
EVAL_RULES_snort = $(TRACE)/$(EVAL_KIND)-snort.rules

$(TRACE)/costly-%.rules: $(VENV)/installed $(TRACE_SOURCES)
	mkdir -p $(@D)
	$(VENV)/bin/scap-traces load-rules --engine $* --count $(COSTLY_FROM_$*) --costly-only >$@

COSTLY_FROM_suricata := 30000
COSTLY_FROM_snort := 3000

.PHONY: eval
eval:
	scripts/install-packages.sh build test bench
	+$(SUBMAKE) stage bench-programs $(VENV)/installed \
		$(foreach engine,$(BENCH_ENGINES),$(EVAL_RULES_$(engine)))
	$(SCAP_EVAL) suite --out $(BUILD)/eval $(if $(QUICK),--quick) $(EVAL_ARGS) $(foreach engine, \
		$(BENCH_ENGINES),--$(engine)-rules rules/$(engine).rules $(EVAL_RULES_$(engine)))
