# The evaluation: every experiment, into one report.

# A quick run starts an engine some seventy times, so its rules must load at once.
EVAL_KIND = $(if $(QUICK),costly,$(BENCH_RULES))

# Only coverage and the archive take the set of 2023. The targets of capacity are for that of 2020,
# which also loads in half the time.
EVAL_2023 = $(and $(filter public,$(EVAL_KIND)),$(filter suricata,$(BENCH_ENGINES)),\
	$(wildcard $(SCAP_TEST_DATA)/rules/et-open-2023-suricata.rules.gz))

$(TRACE)/costly-%.rules: $(VENV)/installed $(TRACE_SOURCES)
	mkdir -p $(@D)
	$(VENV)/bin/scap-traces load-rules --engine $* --count $(COSTLY_FROM_$*) --costly-only >$@

COSTLY_FROM_suricata := 30000
COSTLY_FROM_snort := 3000
COSTLY_FROM_snort3 := 3000

.PHONY: eval
eval:
	scripts/install-packages.sh build replay bench
	+$(SUBMAKE) stage bench-programs $(VENV)/installed \
		$(foreach engine,$(BENCH_ENGINES),$(TRACE)/$(EVAL_KIND)-$(engine).rules)
	$(SCAP_EVAL) suite --out $(BUILD)/eval $(if $(QUICK),--quick) $(EVAL_ARGS) \
		$(if $(EVAL_2023),--coverage-rules rules/suricata.rules $(EVAL_2023)) $(foreach engine, \
		$(BENCH_ENGINES),--$(engine)-rules rules/$(engine).rules $(TRACE)/$(EVAL_KIND)-$(engine).rules)
