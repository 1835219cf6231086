PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
# Extra options for the command behind a target: make run ARGS="-r ai_inference"
ARGS ?=

.PHONY: install demo run test test-stock-timing test-one-accelerator interop docs lint

install: .venv/.installed

demo: install
	$(BIN)/aiconform run --lab $(ARGS)

run: install
	$(BIN)/aiconform run $(if $(IN_CLUSTER),--in-cluster) $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

# The healthy lab and its faults in two other shapes. They take too long for CI.
test-stock-timing test-one-accelerator: .venv/.installed-dev
	AICONFORM_TEST_LAB_OPTIONS=--$(@:test-%=%) $(BIN)/pytest tests/lab/test_demo.py tests/lab/test_faults.py $(ARGS)

# Real products, healthy and broken: whichever of them are in the running lab.
interop: .venv/.installed-dev
	$(BIN)/pytest -v -rf tests/interop $(ARGS)

docs: install
	$(BIN)/aiconform list --format markdown > docs/scenarios.md

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("aiconform needs Python 3.11 or later: set PYTHON")'
	@test -x $(BIN)/pip || scripts/make-venv $(PYTHON) .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[lab]'
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[lab,dev]'
	@touch $@
