PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
# Put before the tests that start Ray. .ci/run sets it to a network namespace that has only loopback.
ISOLATE ?=

.PHONY: demo test test-all lint bench

demo: $(VENV)/.video
	$(BIN)/rlframe train hopper --dir runs/demo --iterations 225

test: $(VENV)/.test
	$(BIN)/pytest -n 2 -m "not heavy"

test-all: test $(VENV)/.test-all
	$(ISOLATE) $(BIN)/pytest -m heavy

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: setup.py | $(BIN)/python
	$(PIP) -e ".[$*]"
	touch $@
