PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint interop frameworks test-system soak capacity bench

run: $(VENV)/.run  ## Serve, with the demo agent
	$(BIN)/a2a-gateway serve --demo $(ARGS)

test: $(VENV)/.dev  ## The tests that need nothing but Python
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

interop: $(VENV)/.dev  ## Official SDKs on both sides; needs Node.js, npm, Go, a JDK, Maven and curl
	! gofmt -l tests/interop/go | grep .
	A2A_GATEWAY=$(abspath $(BIN))/a2a-gateway $(BIN)/python -m tests.interop.matrix $(ARGS)
	$(BIN)/python -m pytest tests/interop

frameworks: $(VENV)/.dev  ## Agent frameworks on both sides; needs Linux namespaces
	$(BIN)/python -m pytest tests/frameworks $(ARGS)

test-system: $(VENV)/.dev  ## Prometheus, Valkey, Chromium, kustomize and Compose
	$(BIN)/python -m pytest tests/system $(ARGS)

soak: $(VENV)/.dev  ## Ten minutes of mixed traffic and faults
	$(BIN)/python -m tests.soak $(ARGS)

capacity: $(VENV)/.dev  ## Many streams, huge bodies and a hanging agent, under a memory cap
	$(BIN)/python -m tests.soak.capacity $(ARGS)

bench: $(VENV)/.dev  ## Overhead beside nginx; needs nginx and wrk
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.run
