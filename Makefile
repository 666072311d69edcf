PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEVELOPING := .venv/.developing

BENCHMARKS := $(filter-out daemons streams tables peers __init__,$(basename $(notdir $(wildcard benchmarks/*.py))))

.PHONY: demo install test lint model $(BENCHMARKS)

demo: $(INSTALLED)
	@$(BIN)/spamfilter demo

install: $(INSTALLED)

test: $(DEVELOPING)
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(DEVELOPING)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

model: $(INSTALLED)
	$(BIN)/spamfilter fetch spamassassin --to data/spamassassin $(if $(MIRROR),--mirror $(MIRROR))
	$(BIN)/python models/build.py data/spamassassin models/demo.sqlite

$(BENCHMARKS): $(DEVELOPING)
	$(BIN)/python -m benchmarks.$@

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q spamfilter
	@touch $@

$(DEVELOPING): $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
