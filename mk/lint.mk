# Formatters and linters, over all code including the tests.

C_DIRECTORIES := core lib daq-scap suricata-capture-scap tools tests bench
C_FILES := $(shell find $(C_DIRECTORIES) -name '*.[ch]')
SHELL_FILES := .ci/run $(wildcard scripts/*.sh)
TIDY_TARGETS := $(addprefix tidy/,$(filter %.c,$(C_FILES)))
TIDY_FLAGS = $(OWN_CPPFLAGS) $(WARNINGS)

.PHONY: lint lint-all lint-format lint-python lint-shell format $(TIDY_TARGETS)
lint:
	scripts/install-packages.sh build lint
	+$(SUBMAKE) $(SURICATA_HEADERS_READY) $(VENV)/dev-installed
	+$(SUBMAKE) --keep-going --output-sync lint-all

lint-all: lint-format lint-python lint-shell $(TIDY_TARGETS)

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-python:
	$(VENV)/bin/ruff check --quiet .
	$(VENV)/bin/ruff format --check --quiet .
	$(VENV)/bin/mypy --strict --no-error-summary eval/scap_eval attack-traces/scap_traces bench

lint-shell:
	shellcheck $(SHELL_FILES)

tidy/$(BPF_SOURCE): TIDY_FLAGS = $(BPF_FLAGS)
$(addprefix tidy/,$(PLUGIN_SOURCES)): TIDY_FLAGS += $(PLUGIN_FLAGS)
$(TIDY_TARGETS): tidy/%:
	output=$$(clang-tidy --quiet $* -- $(TIDY_FLAGS) 2>&1) || { echo "$$output"; exit 1; }

format: $(VENV)/dev-installed
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --quiet --select I --fix .
	$(VENV)/bin/ruff format --quiet .
