PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
# Extra options for the command behind a target: make run ARGS="-r ai_inference"
ARGS ?=

.PHONY: install demo run test lint

install: .venv/.installed

demo: install
	$(BIN)/aiconform run --lab $(ARGS)

run: install
	$(BIN)/aiconform run $(if $(IN_CLUSTER),--in-cluster) $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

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
