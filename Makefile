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

test-all: test $(VENV)/.test-all $(VENV)/.metaworld
	$(ISOLATE) $(BIN)/pytest -m heavy

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Meta-World pins mujoco==3.3.0, and runs on ours. The test-all extra has its other dependencies.
$(VENV)/.metaworld: $(VENV)/.test-all
	$(PIP) --no-deps "metaworld==3.1.*"
	touch $@

$(VENV)/.%: setup.py | $(BIN)/python
	$(PIP) -e ".[$*]"
	touch $@
