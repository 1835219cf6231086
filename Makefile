PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
# Extra options for the command behind a target: make run ARGS="-r ai_inference"
ARGS ?=
# The image that `make image` builds and the Job runs. Default: the last one that `aiconform images` lists.
IMAGE ?=
BUILDER ?= docker
KIND ?= kind
KIND_NAME ?= aiconform
RUN = $(BIN)/aiconform run $(if $(filter-out 0 false no,$(IN_CLUSTER)),--in-cluster $(if $(IMAGE),--image $(IMAGE)))
# The tests that need no cluster run in parallel. The others share one lab, so they run one at a time.
TEST_WITHOUT_LAB := $(BIN)/pytest -m 'not lab' --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: install demo init doctor run run-katib run-training-operator setup report cleanup image kind-addons check test test-install test-stock-timing test-one-accelerator test-gpu interop bench soak mutate docs lint

install: .venv/.installed

demo: install
	$(BIN)/aiconform run --lab $(ARGS)

init doctor setup: install
	$(BIN)/aiconform $@ $(ARGS)

run: install
	$(RUN) $(ARGS)

# These two have the names that Kubeflow's conformance design gives them.
run-katib: install
	$(RUN) -r kubeflow_katib $(ARGS)

run-training-operator: install
	$(RUN) -r kubeflow_training $(ARGS)

report: install
	$(BIN)/aiconform download $(ARGS)

cleanup: install
	$(BIN)/aiconform cleanup --all $(ARGS)

image: install
	$(BUILDER) build --tag $(or $(IMAGE),$$($(BIN)/aiconform images | tail -n 1)) $(ARGS) .

# Install the simulated accelerator and the stand-in products on the kind cluster of deploy/kind/cluster.yaml.
kind-addons: install
	$(BUILDER) build --tag aiconform-sim:1 --build-arg 'EXTRAS=[lab]' .
	$(KIND) load docker-image aiconform-sim:1 --name $(KIND_NAME)
	$(BIN)/aiconform lab addons --context kind-$(KIND_NAME) --image aiconform-sim:1 --write-config reports/kind.yaml

# Run the linters, and the tests that need no cluster.
check: lint
	$(TEST_WITHOUT_LAB) $(ARGS)

test: .venv/.installed-dev
ifeq ($(strip $(ARGS)),)
	$(TEST_WITHOUT_LAB)
	$(BIN)/pytest -m 'lab and not install' --durations 10
else
	$(BIN)/pytest $(ARGS)
endif

# Test the wheel, the image and its in-cluster Job, and starting and stopping the lab. CI runs this after `make test`.
test-install: .venv/.installed-dev
	$(BIN)/pytest -m install $(ARGS)

# Run the demo and fault tests on a lab started with --stock-timing or --one-accelerator. Too slow for CI.
test-stock-timing test-one-accelerator: .venv/.installed-dev
	AICONFORM_TEST_LAB_OPTIONS=--$(@:test-%=%) $(BIN)/pytest tests/lab/test_demo.py tests/lab/test_faults.py $(ARGS)

# Run the probe program on this machine's NVIDIA GPU, and compare it with nvidia-smi. It needs no cluster.
test-gpu: .venv/.installed-dev
	$(BIN)/pytest -v -s --confcutdir tests/gpu tests/gpu $(ARGS)

# Test the real products that are installed in the running lab, first healthy and then broken on purpose.
interop: .venv/.installed-dev
	$(BIN)/pytest -v -rf tests/interop $(ARGS)

# Run the benchmarks, and print each result beside its target. ARGS selects any of: speed, shapes (or one of
# one-accelerator, one-pool and from-zero), and large. hard and history run only when named.
bench: .venv/.installed-dev
	$(BIN)/python -m tests.bench $(ARGS)

# Look for flaky scenarios: test the healthy lab 30 times, or ARGS times.
soak: .venv/.installed-dev
	$(BIN)/python -m tests.bench.soak $(ARGS)

# Look for blind spots: test many slightly changed labs, and labs with harmless policies. Too slow for CI.
mutate: .venv/.installed-dev
	$(BIN)/python -m tests.mutate $(ARGS)

docs: install
	$(BIN)/python scripts/generate_docs.py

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
